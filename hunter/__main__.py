from hunter.cli import main

main()
