"""What git says of a repository. Nothing here changes one."""
