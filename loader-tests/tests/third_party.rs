//! The example plugins, built outside the workspace, conform and run an OpenMP program.

use std::path::Path;

use loader_tests::{Run, c_plugin, conform, outboard, rust_plugin, scratch, shipped, source};
use toolchain::{Compiler, Language, Recipe, Target};

fn assert_is_complete(plugin: &Path) {
    conform(plugin).assert_conforms();

    let program = plugin.with_file_name("program");
    Recipe::new(Compiler::LLVM_19, Language::C, Target::Cpu)
        .and_then(|recipe| {
            recipe.build(&[source("loader-tests/fixtures/program.c")], &[], &program)
        })
        .unwrap_or_else(|error| panic!("{error}"));
    let run = Run::of(outboard("run").arg("--plugin").args([plugin, &program]));
    let outcome = (run.code, &*run.stdout, &*run.stderr);
    assert_eq!(outcome, (Some(0), "ok\n", ""));
}

#[test]
fn the_c_example() {
    let (folder, file) = (scratch(), "examples/c-plugin/plugin.c");
    assert_is_complete(&c_plugin(
        folder.path(),
        "example_c",
        file,
        &shipped("include"),
    ));
}

#[test]
fn the_rust_example() {
    let folder = scratch();
    assert_is_complete(&rust_plugin(
        folder.path(),
        "example_rust",
        "examples/rust-plugin",
    ));
}

#[test]
fn the_c_example_as_it_was_in_version_1_0() {
    let (folder, include) = (scratch(), source("loader-tests/frozen-1.0"));
    let file = "loader-tests/frozen-1.0/plugin.c";
    assert_is_complete(&c_plugin(folder.path(), "example_c", file, &include));
}
