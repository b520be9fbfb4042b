//! The `OUTBOARD_SIM_*` variables, read by the first `hsa_init`.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Single,
    Peers,
    NoPeers,
    Apu,
    FewPools,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    Current,
    /// A kernel without heterogeneous memory management: no SVM and no XNACK.
    NoHmm,
    /// As `NoHmm`, and with ROCr 5.2's attributes: no virtual memory and no dma-buf.
    Old,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leaks {
    Report,
    Fail,
    Ignore,
}

#[derive(Clone, Copy)]
pub struct Isa {
    pub name: &'static str,
    /// `EF_AMDGPU_MACH`.
    pub machine: u32,
    /// Whether `gfx9-4-generic` is listed and accepted as well.
    pub generic: bool,
}

/// What `OUTBOARD_SIM_FAIL` makes fail.
#[derive(Clone, Debug, PartialEq)]
pub enum Victim {
    AnyCall,
    Function(String),
    Kernel(Mishap),
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Reset,
    QueueError,
    MemoryFault,
}

#[derive(Clone)]
pub struct Settings {
    pub layout: Layout,
    pub seed: u64,
    /// When false, errors of programs and of LLVM's plugin that hardware forgives are forgiven.
    pub strict: bool,
    pub equal_pointers: bool,
    pub isa: Isa,
    pub driver: Driver,
    pub xnack: bool,
    pub vram_bytes: usize,
    /// The victim, and which of its occurrences fails, counting from 1.
    pub fail: Option<(Victim, u64)>,
    pub report: Option<PathBuf>,
    pub leaks: Leaks,
    pub trace: bool,
    /// How long work that nobody waits for is left undone.
    pub delay: Duration,
    /// How long a wait that nothing can end is tolerated.
    pub patience: Duration,
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let isa = |name, machine, generic| Isa {
            name,
            machine,
            generic,
        };
        let layout = choice(
            "TOPOLOGY",
            &[
                ("single", Layout::Single),
                ("peers", Layout::Peers),
                ("no-peers", Layout::NoPeers),
                ("apu", Layout::Apu),
                ("few-pools", Layout::FewPools),
            ],
        )?;
        let driver = choice(
            "DRIVER",
            &[
                ("current", Driver::Current),
                ("no-hmm", Driver::NoHmm),
                ("old", Driver::Old),
            ],
        )?;
        let pid = std::process::id().to_string();
        Ok(Self {
            layout,
            seed: number("SEED", 1)?,
            strict: choice("STRICT", &[("1", true), ("0", false)])?,
            equal_pointers: choice("LOCK", &[("distinct", false), ("equal", true)])?,
            isa: choice(
                "ISA",
                &[
                    ("gfx942", isa("gfx942", 0x4c, false)),
                    ("gfx942+generic", isa("gfx942", 0x4c, true)),
                    ("gfx941", isa("gfx941", 0x4b, false)),
                    ("gfx940", isa("gfx940", 0x40, false)),
                ],
            )?,
            driver,
            xnack: driver == Driver::Current && std::env::var("HSA_XNACK").is_ok_and(|v| v == "1"),
            vram_bytes: number("VRAM_MIB", 8192)?.saturating_mul(1 << 20) as usize,
            fail: variable("FAIL").map(|text| failure(&text)).transpose()?,
            report: variable("REPORT").map(|path| path.replace("%p", &pid).into()),
            leaks: choice(
                "LEAKS",
                &[
                    ("report", Leaks::Report),
                    ("fail", Leaks::Fail),
                    ("ignore", Leaks::Ignore),
                ],
            )?,
            trace: choice("TRACE", &[("0", false), ("1", true)])?,
            delay: Duration::from_millis(number("DELAY_MS", 1)?),
            patience: Duration::from_millis(number("PATIENCE_MS", 30_000)?),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(format!("OUTBOARD_SIM_{name}"))?;
    (!value.is_empty()).then(|| value.to_string_lossy().into_owned())
}

/// The first option is the default.
fn choice<T: Copy>(name: &str, options: &[(&str, T)]) -> Result<T, String> {
    let Some(text) = variable(name) else {
        return Ok(options[0].1);
    };
    let chosen = options.iter().find(|(word, _)| *word == text);
    chosen.map(|option| option.1).ok_or_else(|| {
        let words: Vec<_> = options.iter().map(|option| option.0).collect();
        format!(
            "OUTBOARD_SIM_{name} is {text:?}, not one of {}",
            words.join(", ")
        )
    })
}

fn number(name: &str, default: u64) -> Result<u64, String> {
    variable(name).map_or(Ok(default), |text| {
        text.parse()
            .map_err(|_| format!("OUTBOARD_SIM_{name} is {text:?}, not a whole number"))
    })
}

fn failure(text: &str) -> Result<(Victim, u64), String> {
    let (name, count) = text.split_once(':').unwrap_or((text, "1"));
    let (victim, count) = match name {
        "reset" => (Victim::Kernel(Mishap::Reset), count),
        "copy-error" => (Victim::Copy, count),
        "queue-error" => (Victim::Kernel(Mishap::QueueError), count),
        "memory-fault" => (Victim::Kernel(Mishap::MemoryFault), count),
        _ if crate::api::can_fail(name) => (Victim::Function(name.into()), count),
        _ => (Victim::AnyCall, text),
    };
    match count.parse() {
        Ok(count @ 1..) => Ok((victim, count)),
        _ => Err(format!(
            "OUTBOARD_SIM_FAIL is {text:?}, not N or WHAT[:N], where N counts from 1 and WHAT is \
             reset, queue-error, memory-fault, copy-error or an HSA function that returns a status"
        )),
    }
}
