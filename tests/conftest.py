pytest_plugins = ["tests.support.servers", "tests.support.installed", "tests.support.audited"]
