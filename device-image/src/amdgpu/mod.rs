//! AMD's code objects.

use crate::Elf;

/// The target id in a code object's header, such as `gfx942:xnack-`.
pub(crate) fn describe(elf: &Elf<'_>) -> Option<String> {
    let flags = elf.flags();
    let mut id = String::from(match flags & 0xff {
        0x2f => "gfx906",
        0x30 => "gfx908",
        0x36 => "gfx1030",
        0x3f => "gfx90a",
        0x41 => "gfx1100",
        0x4c => "gfx942",
        0x4f => "gfx950",
        _ => return None,
    });
    for (feature, shift) in [("sramecc", 10), ("xnack", 8)] {
        match flags >> shift & 3 {
            2 => id += &format!(":{feature}-"),
            3 => id += &format!(":{feature}+"),
            _ => {}
        }
    }
    Some(id)
}
