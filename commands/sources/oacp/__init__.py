"""OACP workspaces: signed message files, and how they become events and events become them."""
