//! What configs and plan files both need around the YAML parser.

use crate::{Error, Result};

/// The YAML parser holds hundreds of bytes for each item, so the items that it sees are bounded.
const MAX_FREE_FORM_ITEMS: usize = 1_500_000;
/// Each alias can stand for the whole text.
const MAX_ALIASED_BYTES: usize = 16 << 20;
/// The YAML parser takes time quadratic in the depth.
const MAX_DEPTH: usize = 100;

/// A parser's error in a user's words.
pub(crate) fn explained(error: impl ToString) -> Error {
    let message = error.to_string().replace("expected u64", "expected a whole number");
    let is_stray = message.contains("cannot start any token");
    Error::input(
        message
            + if is_stray {
                "; indent with spaces, not tabs, and leave out any ``` fence"
            } else {
                ""
            },
    )
}

pub(crate) fn too_much_free_form() -> Error {
    Error::input(
        "too many items for YAML; a plan this large must keep the layout that padplan writes, or be JSON",
    )
}

/// Refuses text that would take the parser too much time or memory.
pub(crate) fn refuse_costly(text: &str) -> Result<()> {
    let (mut items, mut aliases, mut bytes, mut depth) = (0, 0_usize, 0, 0_usize);
    for (number, line) in (1..).zip(text.lines()) {
        let is_text = |part: &&str| part.starts_with('#') || part.starts_with("bucket_file: \"");
        for byte in line.split('\r').filter(|part| !is_text(part)).flat_map(str::bytes) {
            bytes += 1;
            items += usize::from(b",:?-[{".contains(&byte));
            match byte {
                b'*' => aliases += 1,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_DEPTH {
                return Err(Error::at_line(
                    number,
                    format!("nested more than {MAX_DEPTH} levels deep"),
                ));
            }
        }
    }
    if items > MAX_FREE_FORM_ITEMS {
        return Err(too_much_free_form());
    }
    if aliases.saturating_mul(bytes) > MAX_ALIASED_BYTES {
        return Err(Error::input(
            "too many YAML aliases for a file of this size; write the values out",
        ));
    }
    Ok(())
}
