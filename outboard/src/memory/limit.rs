//! Memory limits that users set.

use plugin_api::Result;

/// Reads a size such as `4096`, `64K`, `512MiB` or `2G`. The units are powers of 1024.
#[must_use]
pub fn parse_bytes(text: &str) -> Option<usize> {
    let text = text.trim();
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let shift = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}

pub(crate) fn limit_from_environment(variable: &str, default: usize) -> Result<usize> {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        None => Ok(default),
        Some(value) => value.to_str().and_then(parse_bytes).ok_or_else(|| {
            crate::invalid(format!(
                "{variable} is {value:?}, which is not a size such as 0, 64M or 2G"
            ))
        }),
    }
}

#[test]
fn sizes_are_read_whole_or_not_at_all() {
    for (text, bytes) in [
        ("0", 0),
        (" 4096 ", 4096),
        ("64k", 64 << 10),
        ("512 MiB", 512 << 20),
        ("2GB", 2 << 30),
    ] {
        assert_eq!(parse_bytes(text), Some(bytes), "{text}");
    }
    for text in ["", "M", "-1", "1.5G", "1,024", "12Q", "99999999999999G"] {
        assert_eq!(parse_bytes(text), None, "{text}");
    }
}
