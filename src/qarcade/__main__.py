from qarcade.cli import main

main()
