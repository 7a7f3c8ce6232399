from accelmon.cli.main import main

main()
