"""Something for an interpreter to chew on: it parses and prints some of its own library."""

import ast
import json
import pathlib

trees = [ast.parse(path.read_bytes()) for path in sorted(pathlib.Path(ast.__file__).parent.glob("*.py"))]
json.loads(json.dumps([ast.unparse(tree).split() for tree in trees]))
