"""One folder for each driver, behind the contract in `_contract`. Private."""
