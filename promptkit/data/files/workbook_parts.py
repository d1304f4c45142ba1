"""A workbook as the archive of XML parts that it is. Unchanged parts are copied byte for byte."""

import posixpath
import re
from copy import deepcopy
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree
from lxml.etree import _Element as Element

_CONTENT_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")
_TEXT_FORMAT = "49"
_FORMULA = re.compile(rb"<(\w+:)?f[ >]")


def new_child(parent: Element, kind: str, **attributes: str) -> Element:
    """Append an element in its parent's namespace."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, kind), attributes)


def _as_xml(root: Element) -> bytes:
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)


class WorkbookParts:
    """Opens the parts of an .xlsx or .xlsm archive for editing, and saves a copy of the whole."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._opened: dict[str, Element] = {}
        self._xml_at_opening: dict[str, bytes] = {}
        self._text_styles: dict[str, str] = {}
        (self._main,) = self.related("", "officeDocument").values()
        self.workbook = self.open(self._main)

    def open(self, part: str) -> Element:
        """The part's root element. Changes to it are saved."""
        if part not in self._opened:
            self._opened[part] = self._parsed(part)
            self._xml_at_opening[part] = _as_xml(self._opened[part])
        return self._opened[part]

    def related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of this kind that `part` refers to, by relationship id."""
        folder, name = posixpath.split(part)
        links = posixpath.join(folder, "_rels", f"{name}.rels")
        targets = {
            link.get("Id"): posixpath.join("/", folder, link.get("Target"))
            for link in (self._parsed(links) if links in self._archive.namelist() else ())
            if link.get("Type", "").endswith(f"/{kind}")
        }
        return {key: posixpath.normpath(target).lstrip("/") for key, target in targets.items()}

    def has_macros(self) -> bool:
        return any(self.related(self._main, kind) for kind in ("vbaProject", "xlMacrosheet"))

    def find_sheet(self, name: str) -> tuple[int, str]:
        """The sheet's index among the tabs, and its part."""
        tabs = self.workbook.findall("{*}sheets/{*}sheet")
        index = [tab.get("name") for tab in tabs].index(name)
        (link,) = tabs[index].xpath("@*[local-name() = 'id']")
        return index, self.related(self._main, "worksheet")[link]

    def text_style(self, style: str) -> str:
        """The number of a style like this one, in which whatever is typed stays text."""
        if style in self._text_styles:
            return self._text_styles[style]
        for part in self.related(self._main, "styles").values():
            styles = self.open(part).find("{*}cellXfs")
            if styles is not None and styles[int(style)].get("numFmtId") != _TEXT_FORMAT:
                styles.append(deepcopy(styles[int(style)]))
                styles[-1].attrib.update({"numFmtId": _TEXT_FORMAT, "applyNumberFormat": "1"})
                styles.set("count", str(len(styles)))
                self._text_styles[style] = str(len(styles) - 1)
        return self._text_styles.setdefault(style, style)

    def recalculate_on_opening(self) -> None:
        """Have Excel recalculate the formulas, which may depend on the changed cells."""
        sheets = self.related(self._main, "worksheet").values()
        if not any(_FORMULA.search(self._archive.read(part)) for part in sheets):
            return
        settings = self.workbook.find("{*}calcPr")
        if settings is None:
            before = [self.workbook.find(f"{{*}}{kind}") for kind in _BEFORE_CALCULATION]
            settings = new_child(self.workbook, "calcPr")
            [element for element in before if element is not None][-1].addnext(settings)
        settings.set("fullCalcOnLoad", "1")

    def save(self, path: Path, suffix: str) -> None:
        # Excel refuses a workbook whose content type does not go with its name.
        for entry in self.open("[Content_Types].xml"):
            if entry.get("ContentType") in _CONTENT_TYPES.values():
                entry.set("ContentType", _CONTENT_TYPES[suffix])
        with ZipFile(path, "w", ZIP_DEFLATED) as copy:
            for part in self._archive.namelist():
                xml = _as_xml(self._opened[part]) if part in self._opened else b""
                is_changed = xml != self._xml_at_opening.get(part, b"")
                copy.writestr(part, xml if is_changed else self._archive.read(part))

    def _parsed(self, part: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
        return etree.fromstring(self._archive.read(part), parser)
