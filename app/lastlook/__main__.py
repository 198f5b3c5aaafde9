from lastlook.cli import main

main(prog_name="lastlook")
