from samegrain.cli.main import main

main()
