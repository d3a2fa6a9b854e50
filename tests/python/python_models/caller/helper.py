WHOSE = "caller"
