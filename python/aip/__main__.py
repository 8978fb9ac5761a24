from aip.cli import main

main()
