"""Shows that check_imports.py fails on what it is meant to catch, and on nothing else."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).with_name("check_imports.py")
TWO = {"src/lib.rs": "mod a; mod b; pub use a::A; pub use b::*;", "src/a.rs": "use crate::b::B; pub struct A(B);"}


class Imports(unittest.TestCase):
    def check(self, files: dict[str, str], *faults: str) -> None:
        """Runs the checker on the files, and compares the first line of each fault. A circle may start anywhere."""
        with tempfile.TemporaryDirectory() as root:
            for name, text in files.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(text)
            run = subprocess.run([sys.executable, CHECKER, root], capture_output=True, text=True)
        lines = [line for line in run.stderr.splitlines() if not line.startswith(" ")]
        self.assertEqual([set(line.split()) for line in lines], [set(fault.split()) for fault in faults], run.stderr)
        self.assertEqual(run.returncode, 1 if faults else 0)

    def test_a_circle_is_found_however_the_import_is_written(self) -> None:
        for back in [
            "use crate::a::A;",
            "use super::{a::{self, A as Other}, b};",
            "use crate::A;",
            "use crate::a; fn f(_: &mut a::A) {}",
            "use super::*; fn f(_: A) {}",
            "fn f<'x>(_: &'x crate::A) -> char { '\"' }",
            "fn f() { use crate::A; }",
            "mod inner { fn f() { super::super::A::new(); } }",
            "pub use crate::a::A; fn f(_: A) {}",
            '#[serde(default = "crate::A::new")] struct C;',
            "#[cfg(test)] mod tests { fn f() {} } use crate::A;",
        ]:
            with self.subTest(back):
                self.check(TWO | {"src/b.rs": f"pub struct B; {back}"}, "src: a circle: a.rs -> b.rs")

    def test_comments_strings_tests_and_re_exports_import_nothing(self) -> None:
        for back in [
            "/// See [`crate::A`].\n/* crate::A */",
            'const S: &str = r#"say "crate::A" here"#;',
            "#[cfg(test)] mod tests { use crate::A; }",
            "#[cfg(test)] mod tests;",
            "pub(crate) use crate::a::A;",
            "use super::*; fn f(a: u8) -> u8 { a }",
        ]:
            with self.subTest(back):
                tests = {"src/b/tests.rs": "use crate::A;"} if "tests;" in back else {}
                self.check(TWO | tests | {"src/b.rs": f"pub struct B; {back}"})

    def test_an_item_in_the_top_file_belongs_to_that_file(self) -> None:
        top = "mod step; struct Shared; macro_rules! shared { () => {} } fn main() { step::step() }"
        for step in ["use crate::Shared; pub fn step() {}", "pub fn step() { shared!() }"]:
            self.check({"src/main.rs": top, "src/step.rs": step}, "src: a circle: main.rs -> step.rs")

    def test_a_subfolder_is_one_node(self) -> None:
        files = {
            "src/b/mod.rs": "mod low; mod high; pub use low::B;",
            "src/b/low.rs": "pub struct B;",
            "src/b/high.rs": "use crate::A;",
        }
        self.check(TWO | files, "src: a circle: a.rs -> b")

    def test_an_arrow_against_the_architecture_fails_without_a_circle(self) -> None:
        files = {
            "actuator/src/lib.rs": "mod cluster; mod slices;",
            "actuator/src/cluster.rs": "use crate::slices::Sync;",
            "actuator/src/slices/mod.rs": "pub struct Sync;",
        }
        self.check(files, "actuator/src: cluster.rs must not import slices")


if __name__ == "__main__":
    unittest.main()
