"""Small projects of our own. Each has the same rule, that 100 units are bulk, in a line that a case can break."""

import json

Files = dict[str, str]


def under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": text for name, text in files.items()}


PYTHON = {
    "pyproject.toml": '[project]\nname = "pricing"\nversion = "1.0"\n',
    "pricing/__init__.py": "def is_bulk(units):\n    return units >= 100\n",
    "tests/__init__.py": "",
    "tests/test_pricing.py": """\
import multiprocessing
import unittest

from pricing import is_bulk


class Bulk(unittest.TestCase):
    def test_boundary(self):
        self.assertTrue(is_bulk(100))

    def test_in_other_processes(self):
        for method in ("fork", "spawn", "forkserver"):
            context = multiprocessing.get_context(method)
            with context.Pool(2) as pool, context.Manager() as manager:
                self.assertEqual(list(manager.list(pool.map(is_bulk, [99, 101]))), [False, True])

    @unittest.skip("to be counted")
    def test_skipped(self):
        pass

    @unittest.expectedFailure
    def test_known_gap(self):
        self.assertTrue(is_bulk(0))
""",
}

UV = {
    **PYTHON,
    "pyproject.toml": PYTHON["pyproject.toml"]
    + """requires-python = ">=3.9"
[dependency-groups]
dev = ["pytest"]
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
""",
}

POETRY = {
    **PYTHON,
    "pyproject.toml": PYTHON["pyproject.toml"] + 'requires-python = ">=3.11"\ndependencies = ["pytest"]\n',
}

TOX = {**PYTHON, "tox.ini": "[testenv]\nskip_install = true\ndeps = pytest\ncommands = pytest\n"}

RUST = {
    "Cargo.toml": '[workspace]\nmembers = ["pricing", "shop"]\nresolver = "2"\n',
    "pricing/Cargo.toml": '[package]\nname = "pricing"\nversion = "1.0.0"\nedition = "2021"\n',
    "pricing/src/lib.rs": """\
/// ```
/// assert!(pricing::is_bulk(101));
/// ```
pub fn is_bulk(units: u32) -> bool {
    units >= 100
}

#[test]
fn few_units() {
    assert!(!is_bulk(99));
}

#[test]
#[ignore]
fn to_be_counted() {}
""",
    "shop/Cargo.toml": """\
[package]
name = "shop"
version = "1.0.0"
edition = "2021"
[dependencies]
pricing = { path = "../pricing" }
itoa = "1"
""",
    "shop/build.rs": """\
fn main() {
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/units.rs", "100").unwrap();
}
""",
    "shop/src/lib.rs": """\
#[test]
fn boundary() {
    let units = include!(concat!(env!("OUT_DIR"), "/units.rs"));
    assert!(pricing::is_bulk(units), "{}", itoa::Buffer::new().format(units));
}
""",
}


def manifest(test: str, **more: object) -> str:
    return json.dumps({"name": "pricing", "version": "1.0.0", "scripts": {"test": test}, **more}, indent=2) + "\n"


SPEC = """\
test("boundary", () => expect(isBulk(100)).toBe(true));
test("few units", () => expect(isBulk(99)).toBe(false));
test.skip("to be counted", () => {});
test.todo("to be written");
"""

VITEST = {
    "package.json": manifest("vitest run", type="module"),
    "vitest.config.ts": 'import { defineConfig } from "vitest/config";\nexport default defineConfig({});\n',
    "tsconfig.json": '{"compilerOptions": {"strict": true, "outDir": "dist", "rootDir": "src"}, "include": ["src"]}\n',
    "src/pricing.ts": "export const isBulk = (units: number): boolean => units >= 100;\n",
    "test/pricing.test.ts": 'import { expect, test } from "vitest";\nimport { isBulk } from "../src/pricing";\n' + SPEC,
}

JEST = {
    "package.json": manifest("jest"),
    "src/pricing.js": "exports.isBulk = (units) => units >= 100;\n",
    "test/pricing.test.js": 'const { isBulk } = require("../src/pricing");\n' + SPEC,
}

NODE = {
    "package.json": manifest("node --test"),
    "src/pricing.js": JEST["src/pricing.js"],
    "test/pricing.test.js": """\
const { ok } = require("node:assert");
const { test } = require("node:test");
const { isBulk } = require("../src/pricing");
test("boundary", () => ok(isBulk(100)));
test.skip("to be counted", () => {});
test.todo("to be written");
""",
}

GO = {
    "go.mod": "module shop.test/shop\n\ngo 1.21\n\nrequire shop.test/limits v1.0.0\n",
    "pricing/pricing.go": """\
package pricing

func IsBulk(units int) bool { return units >= 100 }
""",
    "pricing/pricing_test.go": """\
package pricing

import (
	"testing"

	"shop.test/limits"
)

func TestBoundary(t *testing.T) {
	if !IsBulk(limits.Bulk) {
		t.Fail()
	}
}

func TestFewUnits(t *testing.T) {
	t.Run("none", func(t *testing.T) {
		if IsBulk(0) {
			t.Fail()
		}
	})
}

func TestToBeCounted(t *testing.T) { t.Skip() }
""",
}
GO_DEPENDENCY = {"go.mod": "module shop.test/limits\n", "limits.go": "package limits\n\nconst Bulk = 100\n"}

C = {
    "src/pricing.c": "int is_bulk(int units) { return units >= 100; }\n",
    "tests/check.c": "int is_bulk(int);\nint main(void) { return !is_bulk(100); }\n",
}
MAKE = {**C, "Makefile": "test: check\n\t./check\ncheck: src/pricing.o tests/check.o\n\t$(CC) -o $@ $^\n"}
CMAKE = {
    **C,
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(pricing C)
enable_testing()
add_executable(check src/pricing.c tests/check.c)
add_test(NAME boundary COMMAND check)
add_test(NAME to_be_counted COMMAND sh -c "exit 77")
set_tests_properties(to_be_counted PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME switched_off COMMAND false)
set_tests_properties(switched_off PROPERTIES DISABLED ON)
""",
}

MAVEN = {
    "pom.xml": """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.shop</groupId><artifactId>pricing</artifactId><version>1.0</version>
  <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>PLUGINS</plugins></build>
</project>
""",
    "src/main/java/Pricing.java": "class Pricing {\n  static boolean isBulk(int units) { return units >= 100; }\n}\n",
    "src/test/java/PricingTest.java": """\
import org.junit.*;

public class PricingTest {
  @Test public void boundary() { Assert.assertTrue(Pricing.isBulk(100)); }
  @Test public void fewUnits() { Assert.assertFalse(Pricing.isBulk(99)); }
  @Test @Ignore public void toBeCounted() {}
}
""",
}

PERL = {
    "cpanfile": "requires 'Limits';\n",
    "lib/Pricing.pm": "package Pricing;\nuse Limits;\nsub is_bulk { shift() > Limits::bulk() }\n1;\n",
    "t/pricing.t": "use Test::More tests => 2;\nuse Pricing;\nok Pricing::is_bulk(100);\nok !Pricing::is_bulk(99);\n",
}
PERL_DEPENDENCY = {"Limits.pm": "package Limits;\nsub bulk { 100 }\n1;\n"}

MONOREPO = {**under("api", PYTHON), **under("engine", RUST), **under("web", NODE), **under("cli", GO)}
