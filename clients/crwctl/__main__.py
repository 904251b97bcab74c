from crwctl.cli import main

main()
