WHOSE = "api"
