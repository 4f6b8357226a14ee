//! Reads the expected results of atomics from `reference.c`, which shares no code with the library.

use std::collections::HashMap;
use std::io::BufRead;
use std::process::Command;

use am_rdma::{Datatype, LongDouble, Op};

use super::world::command_for;

pub struct Table {
    pub size: usize,
    part: usize,
    significant: usize,
    pub old: Vec<u8>,
    pub operands: Vec<u8>,
    pub compares: Vec<u8>,
    pub new: Vec<u8>,
}

impl Table {
    /// The first element in which `found` differs from `expected`. Padding is ignored, and all NaNs count as equal.
    pub fn mismatch(&self, found: &[u8], expected: &[u8]) -> Option<usize> {
        assert_eq!(found.len(), expected.len());
        let is_nan = |bytes: &[u8]| match self.part {
            0 => false,
            4 => f32::from_ne_bytes(bytes.try_into().unwrap()).is_nan(),
            8 => f64::from_ne_bytes(bytes.try_into().unwrap()).is_nan(),
            _ => LongDouble::from_ne_bytes(bytes.try_into().unwrap()).to_f64().is_nan(),
        };
        let (part, significant) = (self.part.max(1), self.significant.max(1));
        let differ = |(a, b): (&[u8], &[u8])| {
            a[..significant] != b[..significant] && !(is_nan(a) && is_nan(b))
        };
        found
            .chunks(part)
            .zip(expected.chunks(part))
            .position(differ)
            .map(|at| at * part / self.size)
    }
}

pub struct Reference(HashMap<String, Table>);

impl Reference {
    pub fn compute() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("reference");
        let compiled = Command::new("cc")
            .args(["-Wall", "-Wextra", "-Werror", "-ffp-contract=off", "-fcx-limited-range", "-o"])
            .args([
                program.to_str().unwrap(),
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/reference.c"),
            ])
            .status();
        assert!(compiled.unwrap().success());
        let output = command_for(&program).output().unwrap().stdout;
        let (mut rest, mut tables) = (output.as_slice(), HashMap::new());
        while !rest.is_empty() {
            let mut line = String::new();
            rest.read_line(&mut line).unwrap();
            let words: Vec<_> = line.split_whitespace().collect();
            let [count, size, part, significant] =
                [2, 3, 4, 5].map(|at| words[at].parse::<usize>().unwrap());
            let [old, operands, compares, new] =
                [(); 4].map(|()| rest.split_off(..count * size).unwrap().to_vec());
            tables.insert(
                words[..2].join(" "),
                Table { size, part, significant, old, operands, compares, new },
            );
        }
        Self(tables)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The expected results of `op` on `datatype`, or `None` if that pair is not valid.
    pub fn table(&self, datatype: Datatype, op: Op) -> Option<&Table> {
        self.0.get(&format!("{datatype:?} {op:?}"))
    }
}
