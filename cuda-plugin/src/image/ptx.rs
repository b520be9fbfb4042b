//! Just enough of PTX's syntax to notice a cut, and to list names.

use plugin_api::Result;

use super::invalid;

/// The text before any NUL, unless it ends inside a statement or a block.
pub fn whole(bytes: &[u8]) -> Result<&[u8]> {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or(bytes);
    let (mut depth, mut in_statement, mut in_line_directive) = (0i64, false, false);
    for token in tokens(text) {
        match token {
            // These take no semicolon.
            b".version" | b".target" | b".address_size" | b".file" => in_line_directive = true,
            b"\n" => in_line_directive = false,
            b"{" => depth += 1,
            b"}" => (depth, in_statement) = (depth - 1, false),
            b";" => in_statement = false,
            _ => in_statement |= !in_line_directive,
        }
    }
    if depth > 0 || in_statement || in_line_directive {
        return Err(invalid(
            "the image is truncated: its PTX ends inside a statement",
        ));
    }
    Ok(text)
}

/// Words, strings, line ends and single marks, without comments and blanks.
pub fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$.%".contains(byte);
    std::iter::from_fn(move || {
        loop {
            let through = |end: &[u8], from: usize| {
                let found = rest[from..]
                    .windows(end.len())
                    .position(|bytes| bytes == end);
                found.map_or(rest.len(), |at| from + at + end.len())
            };
            let (length, skip) = match rest {
                [] => return None,
                [b'/', b'/', ..] => (rest.iter().take_while(|&&byte| byte != b'\n').count(), true),
                [b'/', b'*', ..] => (through(b"*/", 2), true),
                [b'"', ..] => (through(b"\"", 1), false),
                [b' ' | b'\t' | b'\r', ..] => (1, true),
                _ => (
                    rest.iter().take_while(|byte| in_word(byte)).count().max(1),
                    false,
                ),
            };
            let token;
            (token, rest) = rest.split_at(length);
            if !skip {
                return Some(token);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = ".version 8.0 // {\n.target sm_90\n";
    const KERNEL: &str = ".entry k() { /* } */ { .pragma \"}\"; } ret; }";

    #[test]
    fn every_cut_inside_a_kernel_is_noticed() {
        for length in 1..KERNEL.len() {
            let cut = format!("{HEAD}{}", &KERNEL[..length]);
            assert!(whole(cut.as_bytes()).is_err(), "{cut}");
        }
    }

    #[test]
    fn whole_text_may_be_followed_by_padding_and_file_names() {
        for tail in ["", "\n\n", "\0junk {", " // end", "\n.file 1 \"a{.c\"\n"] {
            assert!(whole(format!("{HEAD}{KERNEL}{tail}").as_bytes()).is_ok());
        }
    }
}
