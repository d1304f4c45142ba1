from promptkit.cli.main import main

main(prog_name="promptkit")
