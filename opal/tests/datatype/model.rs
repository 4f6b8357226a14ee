//! Random datatypes in Open MPI's internal format, each with a plain list of the offsets of its bytes.

use std::{mem, ptr};

use fastrand::Rng;
use opal_sys::*;
use rsamsh_opal::datatype::{Elements, Packer, Unpacker};

/// Open MPI's number for its integer of 1 byte. The next four numbers are those of 2, 4, 8 and 16 bytes.
const FIRST_BASIC: usize = 4;
const BASICS: usize = 5;

static mut BASIC_TYPES: [opal_datatype_t; BASICS] = {
    // SAFETY: zeros are valid for every field of this C struct.
    let (mut types, mut index): ([opal_datatype_t; BASICS], _) = (unsafe { mem::zeroed() }, 0);
    while index < BASICS {
        types[index].size = 1 << index;
        index += 1;
    }
    types
};

/// Stands in for the one symbol of Open MPI's that the walk uses, so that the tests link without Open MPI.
#[unsafe(export_name = "opal_datatype_basicDatatypes")]
static mut BASIC_TABLE: [*const opal_datatype_t; FIRST_BASIC + BASICS] = {
    let (mut table, mut index) = ([ptr::null(); FIRST_BASIC + BASICS], 0);
    while index < BASICS {
        table[FIRST_BASIC + index] =
            (&raw const BASIC_TYPES).cast::<opal_datatype_t>().wrapping_add(index);
        index += 1;
    }
    table
};

/// One entry of a description, with a loop's entries nested inside the loop.
#[derive(Debug)]
enum Entry {
    /// `count` blocks, `stride` apart from `start` on, each of `blocklen` integers of `1 << basic` bytes.
    Blocks { basic: usize, blocklen: usize, count: u32, stride: isize, start: isize },
    /// `body`, repeated `turns` times, `stride` apart.
    Loop { turns: u32, stride: isize, body: Vec<Entry> },
}

/// A distance between things of `size` bytes: adjacent, on top of each other, reversed, or anything.
fn random_stride(random: &mut Rng, size: usize) -> isize {
    let size = size as isize;
    [size, size, 0, -size, size + random.isize(1..20), random.isize(-90..90)][random.usize(..6)]
}

/// A count that is zero one time in twelve, so that the walk must also skip empty blocks and loops.
fn random_count(random: &mut Rng) -> u32 {
    if random.u8(..12) == 0 { 0 } else { random.u32(1..=3) }
}

fn random_entries(random: &mut Rng, depth: usize) -> Vec<Entry> {
    let count = random.usize(1..=3);
    let entry = |_| {
        if depth > 0 && random.bool() {
            let body = random_entries(random, depth - 1);
            let stride = random_stride(random, offsets_of(&body, 0).len());
            return Entry::Loop { turns: random_count(random), stride, body };
        }
        let (basic, blocklen) = (random.usize(..BASICS), random_count(random) as usize);
        let (count, stride) = (random_count(random), random_stride(random, blocklen << basic));
        Entry::Blocks { basic, blocklen, count, stride, start: random.isize(-100..100) }
    };
    (0..count).map(entry).collect()
}

/// The model: the offset of each byte that `entries` describe at `origin`, in the order in which MPI packs them.
fn offsets_of(entries: &[Entry], origin: isize) -> Vec<isize> {
    let mut offsets = Vec::new();
    for entry in entries {
        match *entry {
            Entry::Blocks { basic, blocklen, count, stride, start } => {
                for block in (0..count as isize).map(|index| origin + start + index * stride) {
                    offsets.extend(block..block + (blocklen << basic) as isize);
                }
            }
            Entry::Loop { turns, stride, ref body } => {
                for turn in 0..turns as isize {
                    offsets.extend(offsets_of(body, origin + turn * stride));
                }
            }
        }
    }
    offsets
}

/// Flattens `entries` as `opal/datatype/opal_datatype_internal.h` lays a description out.
fn describe(entries: &[Entry]) -> Vec<dt_elem_desc> {
    let common = |kind: u32| ddt_elem_id_description { flags: 0, type_: kind as _ };
    let mut description = Vec::new();
    for entry in entries {
        match *entry {
            Entry::Blocks { basic, blocklen, count, stride: extent, start: disp } => {
                let common = common((FIRST_BASIC + basic) as u32);
                let elem = ddt_elem_desc { common, count, blocklen, extent, disp };
                description.push(dt_elem_desc { elem });
            }
            Entry::Loop { turns: loops, stride: extent, ref body } => {
                let body = describe(body);
                // Both markers hold the distance from the one to the other. The walk reads only the end marker's type.
                let items = body.len() as u32 + 1;
                let marker = |kind, loops, extent| dt_elem_desc {
                    loop_: ddt_loop_desc { common: common(kind), items, loops, unused: !0, extent },
                };
                description.push(marker(OPAL_DATATYPE_LOOP, loops, extent));
                description.extend(body);
                description.push(marker(OPAL_DATATYPE_END_LOOP, !0, 0));
            }
        }
    }
    description
}

/// `count` elements of a random datatype, in memory of random bytes with a margin on both sides.
pub struct Buffer {
    datatype: opal_datatype_t,
    /// `datatype.opt_desc` points into this.
    _description: Vec<dt_elem_desc>,
    count: usize,
    /// The offset from the buffer's address of each packed byte.
    pub offsets: Vec<isize>,
    pub memory: Vec<u8>,
    /// The index in `memory` of the buffer's address.
    origin: isize,
}

impl Buffer {
    /// A buffer of up to four elements, or of as many more as it takes to pack `min_len` bytes, unless they are empty.
    pub fn random(random: &mut Rng, min_len: usize) -> Self {
        let depth = random.usize(..4);
        let entries = random_entries(random, depth);
        let (element, mut description) = (offsets_of(&entries, 0), describe(&entries));
        let extent = random_stride(random, element.len());
        let count = random.usize(..=4) + min_len.checked_div(element.len()).unwrap_or(0);

        // SAFETY: zeros are valid for every field of this C struct.
        let mut datatype: opal_datatype_t = unsafe { mem::zeroed() };
        datatype.size = element.len();
        datatype.true_lb = element.iter().copied().min().unwrap_or(0);
        datatype.true_ub = element.iter().max().map_or(0, |highest| highest + 1);
        datatype.lb = random.isize(-20..20);
        datatype.ub = datatype.lb + extent;
        (datatype.opt_desc.desc, datatype.opt_desc.used) =
            (description.as_mut_ptr(), description.len());
        if element.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            // Open MPI may leave "no gaps" set on a type whose extent is not its size.
            let has_no_gaps = extent == element.len() as isize || random.bool();
            let no_gaps = if has_no_gaps { OPAL_DATATYPE_FLAG_NO_GAPS } else { 0 };
            datatype.flags = (OPAL_DATATYPE_FLAG_CONTIGUOUS | no_gaps) as _;
        }

        let offsets =
            Vec::from_iter((0..count as isize).flat_map(|at| offsets_of(&entries, at * extent)));
        let reach = offsets.iter().map(|offset| offset.abs()).max().unwrap_or(0);
        let origin = reach + 64;
        let mut memory = vec![0; 2 * origin as usize];
        random.fill(&mut memory);
        Self { datatype, _description: description, count, offsets, memory, origin }
    }

    /// The bytes that packing the whole buffer must give.
    pub fn packed(&self) -> Vec<u8> {
        self.offsets.iter().map(|offset| self.memory[(self.origin + offset) as usize]).collect()
    }

    /// What `memory` must hold once `bytes` have been unpacked. Surplus bytes are dropped.
    pub fn memory_after(&self, bytes: &[u8]) -> Vec<u8> {
        let mut memory = self.memory.clone();
        for (offset, byte) in self.offsets.iter().zip(bytes) {
            memory[(self.origin + offset) as usize] = *byte;
        }
        memory
    }

    pub fn with_elements(&self, work: impl FnOnce(Elements)) {
        // SAFETY: `self`, which owns the datatype and its description, is borrowed while `work` uses them.
        work(unsafe { Elements::new(self.count, &self.datatype) })
    }

    pub fn with_packer(&self, work: impl FnOnce(Packer)) {
        let address = self.memory.as_ptr().wrapping_offset(self.origin).cast_mut();
        // SAFETY: `memory` covers every offset, and `self` is borrowed while `work` reads it.
        work(unsafe { Packer::new(address.cast(), self.count, &self.datatype) })
    }

    pub fn with_unpacker(&mut self, work: impl FnOnce(Unpacker)) {
        let address = self.memory.as_mut_ptr().wrapping_offset(self.origin);
        // SAFETY: `memory` covers every offset, and `self` is borrowed exclusively while `work` writes it.
        work(unsafe { Unpacker::new(address.cast(), self.count, &self.datatype) })
    }
}
