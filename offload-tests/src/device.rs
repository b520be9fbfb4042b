//! The kinds of device, and which of them this machine has.
//!
//! The drivers are asked, not Outboard, so that a plugin that loses a GPU fails and is not skipped.

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Host,
    Simulator,
    Nvidia,
    Amd,
}

impl Device {
    pub fn tag(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Simulator => "sim",
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
        }
    }

    pub fn plugin(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Nvidia => "cuda",
            Self::Simulator | Self::Amd => "amdgpu",
        }
    }

    pub fn absence(self) -> Option<&'static str> {
        match (self, self.installed_architecture()) {
            (Self::Nvidia, None) => Some("this machine has no NVIDIA GPU"),
            (Self::Amd, None) => Some("this machine has no AMD GPU"),
            _ => None,
        }
    }

    /// What `--offload-arch` calls the first real GPU of this kind.
    pub fn installed_architecture(self) -> Option<&'static str> {
        static NVIDIA: OnceLock<Option<String>> = OnceLock::new();
        static AMD: OnceLock<Option<String>> = OnceLock::new();
        match self {
            Self::Host | Self::Simulator => None,
            Self::Nvidia => NVIDIA.get_or_init(nvidia_architecture).as_deref(),
            Self::Amd => AMD.get_or_init(amd_architecture).as_deref(),
        }
    }
}

fn nvidia_architecture() -> Option<String> {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let answer = toolchain::run(Command::new("nvidia-smi").args(query)).ok()?;
    Some(format!("sm_{}", answer.lines().next()?.replace('.', "")))
}

fn amd_architecture() -> Option<String> {
    let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes").ok()?;
    nodes.flatten().find_map(|node| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let mut lines = properties.lines();
        let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
        // Two decimal digits for each part, as in 90010 for gfx90a. A CPU has 0.
        let version = version.parse::<u32>().ok().filter(|&number| number != 0)?;
        let (major, minor, stepping) = (version / 10000, version / 100 % 100, version % 100);
        Some(format!("gfx{major}{minor:x}{stepping:x}"))
    })
}
