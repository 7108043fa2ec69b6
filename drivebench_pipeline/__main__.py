from drivebench_pipeline.cli.main import main

main()
