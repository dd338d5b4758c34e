from supersonic.cli.main import main

main()
