//! Builds the programs with the flags of `outboard flags`, and runs them as a user does.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{LazyLock, Mutex};

use libtest_mimic::{Arguments, Trial};
use toolchain::gcc::Gcc;
use toolchain::{Language, Result};

/// A test's own folder, which is first on its programs' library path.
pub struct Rig(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

pub type Test = fn(&Rig) -> Result<()>;

pub fn main(tests: &[(&'static str, Test)]) -> ! {
    let trial = |&(name, test): &(_, Test)| -> Trial {
        toolchain::trial(name, move || test(&Rig(tempfile::tempdir()?)))
    };
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(trial).collect()).exit()
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/programs")
        .join(name)
}

/// The number of the line that ends with a mark.
pub fn line_of(file: &str, mark: &str) -> usize {
    let text = fs::read_to_string(source(file)).unwrap();
    1 + text.lines().position(|line| line.ends_with(mark)).unwrap()
}

fn outboard() -> Result<Command> {
    Ok(Command::new(toolchain::dist()?.join("bin/outboard")))
}

/// A program, which is built once in each run of the tests.
pub fn build(gcc: Gcc, gpu: &str, file: &str, options: &[&str]) -> Result<PathBuf> {
    static BUILT: LazyLock<Mutex<HashMap<PathBuf, Result<PathBuf>>>> =
        LazyLock::new(Mutex::default);
    let folder = toolchain::target_dir().join("gomp-adapter");
    let output = folder.join(format!(
        "{}-{gpu}-{file}{}.out",
        gcc as u8,
        options.concat()
    ));
    let compile = || {
        let language = if file.ends_with(".c") {
            Language::C
        } else {
            Language::Fortran
        };
        let is_openacc = fs::read_to_string(source(file))?.contains("openacc");
        let mut ask = outboard()?;
        ask.arg("flags").arg(gcc.program(language)?).arg(gpu);
        let flags = toolchain::run(ask.args(is_openacc.then_some("--openacc")))?;
        fs::create_dir_all(&folder)?;
        let mut command = gcc.command(language)?;
        command
            .args(["-O2", "-g"])
            .arg(source(file))
            .args(flags.split_whitespace())
            .args(options);
        // Another process may be running the last build, as when each test has one of its own.
        let fresh = output.with_extension(std::process::id().to_string());
        let ran = run(command.arg("-o").arg(&fresh))?;
        assert!(ran.status.success() && ran.err.is_empty(), "{ran:?}");
        fs::rename(fresh, &output)?;
        Ok(output.clone())
    };
    let mut built = BUILT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    built.entry(output.clone()).or_insert_with(compile).clone()
}

pub fn run(command: &mut Command) -> Result<Ran> {
    let output = command.output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(Ran {
        status: output.status,
        out: text(&output.stdout),
        err: text(&output.stderr),
    })
}

impl Ran {
    /// Its standard output, which must be all that came of it.
    #[track_caller]
    pub fn clean(self) -> String {
        assert!(self.status.success() && self.err.is_empty(), "{self:?}");
        self.out
    }

    /// Checks that it names a region. Optimized code starts on its directive's line or on the next.
    #[track_caller]
    pub fn names_region(&self, before: &str, file: &str, mark: &str) {
        let (all, line) = (format!("{}{}", self.out, self.err), line_of(file, mark));
        let is_named = (line..=line + 1).any(|line| all.contains(&format!("{before}{line}")));
        assert!(is_named, "{before}{line} is not in {self:?}");
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.err.contains(words), "{words:?} is not in {self:?}");
        self
    }
}

impl Rig {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The command with these words, a program, and its arguments.
    pub fn outboard(&self, words: &[&str], program: &Path, arguments: &[&str]) -> Result<Command> {
        let mut command = outboard()?;
        command.args(words).arg(program).args(arguments);
        command
            .env("LD_LIBRARY_PATH", self.path())
            .env("CUDA_STAND_IN_LOG", self.path().join("calls"));
        Ok(command)
    }

    /// Puts a stand-in for GCC's own plugin for NVIDIA on the library path.
    pub fn add_other_plugin(&self, options: &[&str]) -> Result<()> {
        let mut compile = Command::new("cc");
        compile
            .args(["-shared", "-fPIC"])
            .args(options)
            .arg(source("other_plugin.c"))
            .arg("-o");
        toolchain::run(compile.arg(self.path().join("libgomp-plugin-nvptx.so.1"))).map(drop)
    }
}
