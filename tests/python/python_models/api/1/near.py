WHOSE = "relative"
