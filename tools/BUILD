exports_files(["test_main.py"])
