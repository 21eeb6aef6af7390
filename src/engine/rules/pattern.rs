//! Names with wildcards: `*` stands for any bytes, and `?` for one.

pub fn is_pattern(name: &[u8]) -> bool {
    name.contains(&b'*') || name.contains(&b'?')
}

/// The time is at worst the product of the two lengths.
pub fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut p, mut n) = (0, 0);
    // Just after the last `*`, and where in the name its match ends. No earlier one needs a retry.
    let mut star = None;
    while n < name.len() {
        match (pattern.get(p), star) {
            (Some(b'*'), _) => {
                p += 1;
                star = Some((p, n));
            }
            (Some(&byte), _) if byte == b'?' || byte == name[n] => (p, n) = (p + 1, n + 1),
            (_, Some((after, end))) => {
                (p, n) = (after, end + 1);
                star = Some((p, n));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

/// As in a shell, no wildcard stands for a slash.
pub fn matches_path(pattern: &[u8], path: &[u8]) -> bool {
    let is_slash = |byte: &u8| *byte == b'/';
    let mut parts = path.split(is_slash);
    pattern.split(is_slash).all(|wanted| parts.next().is_some_and(|part| matches(wanted, part)))
        && parts.next().is_none()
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
