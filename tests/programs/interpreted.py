"""Something for an interpreter to chew on: it parses and prints some of its own library."""

import ast
import json
import pathlib

paths = sorted(pathlib.Path(ast.__file__).parent.glob("*.py"))[:80]
trees = [ast.parse(path.read_bytes()) for path in paths]
json.loads(json.dumps([ast.unparse(tree).split() for tree in trees]))
