from tuneline.cli.main import main

main()
