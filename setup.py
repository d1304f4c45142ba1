import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "promptkit" / "__init__.py").read_text())[0]

setup(
    name="promptkit",
    version=VERSION,
    description="Few-shot prompting and prompt search",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    license_files=["LICENSE"],
    python_requires=">=3.11",
    packages=[*find_packages(include=["promptkit", "promptkit.*"]), "promptkit.templates"],
    package_dir={"promptkit": "promptkit", "promptkit.templates": "templates"},
    package_data={
        "promptkit": ["py.typed", "*.pyi"],
        "promptkit.report": ["*.html"],
        "promptkit.templates": ["*.yaml", "demo/*.csv", "demo/*/*"],
    },
    entry_points={"console_scripts": ["promptkit = promptkit.cli.main:main"]},
    extras_require={"export": ["onnx>=1.20", "onnxruntime>=1.23", "onnxscript>=0.5"]},
    install_requires=[
        "accelerate>=1.15",
        "chardet>=7.8",
        "clevercsv>=0.8.5",
        "click>=8.5",
        "cloup>=4",
        "concept-erasure>=0.2.4",
        "datasets>=4.0",
        "docstring-parser>=0.16",
        "evaluate>=0.4.6",
        "filelock>=3.13",
        "genson>=1.3",
        "httpx2>=2.12",
        "huggingface_hub>=1.32",
        "jinja2>=3.1.6",
        "jsonschema>=4.18",
        "lazy-loader>=0.4",
        "llguidance>=1.9",
        "lxml>=5",
        "matplotlib>=3.9",
        "numpy>=2",
        "openpyxl>=3.1",
        "pandas>=2.2.2",
        "peft>=0.22",
        "platformdirs>=4",
        "protobuf>=5",
        "psutil>=6",
        "py3langid>=0.4",
        "pyarrow>=18",
        "pyyaml>=6",
        "regex>=2024.4",
        "safetensors>=0.8",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "sentence-transformers>=6.0",
        "sentencepiece>=0.2",
        "tenacity>=9",
        "tokenizers>=0.23.2",
        "torch>=2.6",
        "tqdm>=4.66.3",
        "transformers>=5.17,<5.28",  # The fast paths use its internals.
    ],
)
