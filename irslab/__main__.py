from irslab.cli.main import main

main()
