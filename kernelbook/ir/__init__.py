"""The intermediate representation: types, statements, operations and passes. Private."""
