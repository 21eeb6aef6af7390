//! Names with wildcards: `*` stands for any bytes, and `?` for one.

pub fn is_pattern(name: &[u8]) -> bool {
    name.contains(&b'*') || name.contains(&b'?')
}

/// Whether the units of `name` fit those of `pattern`, in which a star stands for any number.
/// The time is at worst the product of the two lengths.
fn fits<T>(
    pattern: &[T],
    name: &[T],
    is_star: impl Fn(&T) -> bool,
    unit_fits: impl Fn(&T, &T) -> bool,
) -> bool {
    let (mut p, mut n) = (0, 0);
    // Just after the last star, and where in the name its match ends. No earlier one needs a retry.
    let mut star = None;
    while n < name.len() {
        match (pattern.get(p), star) {
            (Some(unit), _) if is_star(unit) => {
                p += 1;
                star = Some((p, n));
            }
            (Some(unit), _) if unit_fits(unit, &name[n]) => (p, n) = (p + 1, n + 1),
            (_, Some((after, end))) => {
                (p, n) = (after, end + 1);
                star = Some((p, n));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(is_star)
}

pub fn matches(pattern: &[u8], name: &[u8]) -> bool {
    fits(pattern, name, |&byte| byte == b'*', |&wanted, &byte| wanted == b'?' || wanted == byte)
}

/// As in a shell, no wildcard stands for a slash, and `**` alone stands for any number of folders.
pub fn matches_path<'a>(pattern: &'a [u8], path: &'a [u8]) -> bool {
    let parts = |text: &'a [u8]| text.split(|&byte| byte == b'/');
    if parts(pattern).all(|part| part != b"**") {
        let mut rest = parts(path);
        return parts(pattern).all(|wanted| rest.next().is_some_and(|part| matches(wanted, part)))
            && rest.next().is_none();
    }
    let [pattern, path] = [pattern, path].map(|text| Vec::from_iter(parts(text)));
    fits(&pattern, &path, |&part| part == b"**", |wanted, part| matches(wanted, part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match (pattern, name) {
            ([], _) => name.is_empty(),
            ([b'*', rest @ ..], _) => (0..=name.len()).any(|at| by_definition(rest, &name[at..])),
            ([wanted, rest @ ..], [byte, others @ ..]) => {
                (*wanted == b'?' || wanted == byte) && by_definition(rest, others)
            }
            _ => false,
        }
    }

    /// All words of up to five letters.
    fn words(letters: &[u8]) -> Vec<Vec<u8>> {
        let word = |length, number: usize| {
            let letter = |place| letters[number / letters.len().pow(place) % letters.len()];
            (0..length).map(letter).collect()
        };
        (0..=5).flat_map(|n| (0..letters.len().pow(n)).map(move |number| word(n, number))).collect()
    }

    #[test]
    fn every_short_pattern_matches_what_its_definition_does() {
        let names = words(b"ab");
        for pattern in words(b"ab*?") {
            for name in &names {
                assert_eq!(matches(&pattern, name), by_definition(&pattern, name), "{pattern:?}");
            }
        }
    }
}
