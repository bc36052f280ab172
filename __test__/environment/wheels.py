"""Writes the tests' own distributions, as wheels, into the folder that it is given."""

import sys
import zipfile

# Name, version, dependencies. Each has one module with a `version`, and a program that prints it.
DISTRIBUTIONS = [
    ("apple", "1.0", []),
    ("apple", "2.0", []),
    ("berry", "1.0", []),
    ("cherry", "1.0", []),
    ("jam", "1.0", ["apple"]),
    ("old_pie", "1.0", ["apple<2"]),
    ("new_pie", "1.0", ["apple>=2"]),
    ("tart", "0.1", ["apple"]),
    ("tart", "1.0", ["apple (<2)", "cherry<1; extra == 'glazed'"]),
    ("tart", "2.0", ["apple>=2"]),
    ("crumble", "1.0", ["apple"]),
    ("crumble", "2.0", ["apple<2"]),
    ("strudel", "1.0", ["apple<2; os_name == 'nt'", "apple<2; extra == 'old'"]),
    ("sorbet", "1.0", ["compiled>=3"]),
    ("numpy", "1.0", []),
    ("numpy", "2.0", []),
    ("compiled", "1.0", ["numpy"]),
    ("compiled", "2.0", ["numpy"]),
    ("compiled", "3.0", ["numpy"]),
]

for name, version, dependencies in DISTRIBUTIONS:
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {dependency}\n" for dependency in dependencies)
    files = {
        f"{name}/__init__.py": f"version = {version!r}\nclass Fruit: pass\ndef main(): print({name!r}, version)\n",
        f"{name}/late.py": f"version = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    if name == "compiled":
        # What NumPy's headers leave in an extension.
        homes = ["core"] if version == "1.0" else ["_core", "core"]
        files[f"{name}/native.so"] = " ".join(f"numpy.{home}._multiarray_umath" for home in homes)
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{sys.argv[1]}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
