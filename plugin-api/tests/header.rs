//! `include/outboard_plugin.h` is generated from `src/abi`, and must be current.

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs};

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

const REGENERATE: &str = "UPDATE_HEADER=1 cargo test -p plugin-api --test header";

const ENTRY: &str = r#"#define OUTBOARD_ENTRY_SYMBOL "outboard_plugin_entry"

#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) const OutboardPluginTable *outboard_plugin_entry(void);
"#;

fn generate(abi: &Path) -> String {
    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        usize_is_size_t: true,
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(Into::into).into(),
        ..Config::default()
    };
    config.export.prefix = Some("Outboard".into());
    config.export.include = vec!["Entry".into()];
    let mut body = Vec::new();
    let bindings = Builder::new().with_config(config).with_src(abi).generate();
    bindings.expect("cbindgen reads the ABI").write(&mut body);
    let body = String::from_utf8(body).unwrap();

    // All but the first paragraph of the module's own comment holds for C too.
    let source = fs::read_to_string(abi).unwrap();
    let comment = source.lines().map_while(|line| line.strip_prefix("//!"));
    let rules: String = comment.skip(1).map(|line| format!("//{line}\n")).collect();
    let header = format!(
        "// The stable interface between Outboard and its device plugins.\n\
         // SPDX-License-Identifier: MIT OR Apache-2.0\n\
         // Generated from plugin-api/src/abi: do not edit.\n\
         {rules}\n\
         #ifndef OUTBOARD_PLUGIN_H\n#define OUTBOARD_PLUGIN_H\n\n\
         {body}\n\
         // The one symbol that a plugin exports, an `OutboardEntry`.\n\
         {ENTRY}\n\
         #endif\n"
    );
    with_c_constants(&header)
        .replace("struct Outboard", "Outboard")
        .replace("typedef Outboard", "typedef struct Outboard")
}

/// Renames cbindgen's `OutboardMemoryKind_HOST` to `OUTBOARD_MEMORY_KIND_HOST`, and the comments'
/// `HOST` with it. Codes are written so often that they leave their type out.
fn with_c_constants(header: &str) -> String {
    let mut names = HashMap::new();
    for line in header.lines() {
        let Some(definition) = line.strip_prefix("#define Outboard") else {
            continue;
        };
        let name = definition.split(' ').next().unwrap();
        let (kind, short) = match name.split_once('_') {
            Some((kind, short)) if kind.contains(char::is_lowercase) => (kind, short),
            _ => ("", name),
        };
        let mut full = String::from("OUTBOARD");
        for letter in kind.chars().filter(|_| kind != "Code") {
            full.extend(letter.is_uppercase().then_some('_'));
            full.push(letter.to_ascii_uppercase());
        }
        full += &format!("_{short}");
        names.insert(format!("Outboard{name}"), full.clone());
        // A short name that several types share stays as the comment has it.
        let shared = names.entry(format!("`{short}`"));
        let shared = shared.and_modify(|other| *other = format!("`{short}`"));
        shared.or_insert(format!("`{full}`"));
    }
    let is_in_word = |c: char| c.is_alphanumeric() || "_`".contains(c);
    let pieces = header.split_inclusive(|c| !is_in_word(c)).map(|piece| {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        names.get(word).map_or(word, String::as_str).to_owned() + &piece[word.len()..]
    });
    pieces.collect()
}

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = root.join("include/outboard_plugin.h");
    let header = generate(&root.join("src/abi/mod.rs"));
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(
        fs::read_to_string(&path).is_ok_and(|stored| stored == header),
        "{} is stale. Regenerate it with: {REGENERATE}",
        path.display()
    );
}
