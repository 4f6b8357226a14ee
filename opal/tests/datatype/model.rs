//! Random datatypes in Open MPI's internal format, each with a plain list of the offsets of its bytes.

use std::cell::Cell;
use std::{mem, ptr};

use fastrand::Rng;
use opal_sys::*;
use policy::tuning;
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

thread_local! {
    /// How many datatypes this thread has passed to the destructor of [`CLASS`].
    pub static DESTRUCTED: Cell<usize> = const { Cell::new(0) };
}

unsafe extern "C" fn count_destruction(_: *mut opal_object_t) {
    DESTRUCTED.set(DESTRUCTED.get() + 1);
}

/// Stands in for the class of Open MPI's datatypes.
static mut CLASS: opal_class_t = {
    static DESTRUCTORS: [opal_destruct_t; 2] = [Some(count_destruction), None];
    // SAFETY: zeros are valid for every field of this C struct.
    opal_class_t { cls_destruct_array: DESTRUCTORS.as_ptr().cast_mut(), ..unsafe { mem::zeroed() } }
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

/// Blocks of bytes as an indexed type or a struct has them, mostly in rising order. One list in four has overlaps.
fn random_list(random: &mut Rng, blocks: usize) -> Vec<Entry> {
    let (longest, overlaps) = ([1, 8, 40, 140, 1100][random.usize(..5)], random.u8(..4) == 0);
    let (fixed, mut next) = (random.bool().then(|| random.usize(1..=longest.min(140))), 0);
    let mut list = Vec::from_iter((0..blocks.min(20_000 / longest)).map(|_| {
        let blocklen = fixed.unwrap_or_else(|| random.usize(1..=longest));
        let count = [1, 1, 2, random.u32(1..12)][random.usize(..4)];
        let stride = blocklen as isize + random.isize(if overlaps { -1 } else { 1 }..9);
        let start = next + random.isize(if overlaps { -9 } else { 0 }..9);
        next = start + count as isize * stride;
        Entry::Blocks { basic: 0, blocklen, count, stride, start }
    }));
    if random.u8(..4) == 0 {
        random.shuffle(&mut list);
    }
    list
}

/// The entries of a type such as programs make, and its extent if that is not random.
fn random_kind(random: &mut Rng) -> (Vec<Entry>, Option<isize>) {
    let span = |entries: &[Entry]| {
        let offsets = offsets_of(entries, 0);
        offsets.iter().max().unwrap() - offsets.iter().min().unwrap() + 1
    };
    let fields = random.usize(1..6);
    match random.u8(..8) {
        // A long list, which takes several tables.
        0 => (random_list(random, 3 * tuning::DATATYPE_TABLE_BLOCKS / 2), None),
        // A struct, whose elements lie apart or overlap by a byte.
        1 => {
            let fields = random_list(random, fields);
            let extent = (span(&fields) + random.isize(-1..9)) * [1, 1, -1][random.usize(..3)];
            (fields, Some(extent))
        }
        // Arrays of structs between other blocks.
        2 => {
            let body = random_list(random, fields.min(2));
            let (turns, stride) = (random.u32(1..40), span(&body) + random.isize(-1..9));
            let mut entries = random_list(random, 2);
            entries.insert(random.usize(..=2), Entry::Loop { turns, stride, body });
            (entries, None)
        }
        // The columns of a matrix, which run into the next row if there are more than it has.
        3 => {
            let (basic, count) = (random.usize(..BASICS), random.u32(2..30));
            let stride = (random.isize(1..20) << basic) * [1, 1, -1][random.usize(..3)];
            (vec![Entry::Blocks { basic, blocklen: 1, count, stride, start: 0 }], Some(1 << basic))
        }
        depth => (random_entries(random, usize::from(depth) - 4), None),
    }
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
    /// The datatype, from a `Box`. Open MPI's datatypes can be written to, whatever the pointer to them says.
    datatype: *mut opal_datatype_t,
    /// `datatype.opt_desc` points into this.
    description: Vec<dt_elem_desc>,
    count: usize,
    /// The offset from the buffer's address of each packed byte.
    pub offsets: Vec<isize>,
    pub memory: Vec<u8>,
    /// The index in `memory` of the buffer's address.
    origin: isize,
}

impl Buffer {
    /// A buffer of a few elements, or of as many more as it takes to pack `min_len` bytes, unless they are empty. Two
    /// datatypes in three have been used often enough to be compiled.
    pub fn random(random: &mut Rng, min_len: usize) -> Self {
        let buffer = Self::unused(random, min_len);
        if random.u8(..3) > 0 {
            buffer.use_often();
        }
        buffer
    }

    /// Starts as many walks as it takes for the datatype to be compiled.
    pub fn use_often(&self) {
        // SAFETY: `self` owns the datatype, and the walks are dropped unused.
        let elements =
            unsafe { Elements::new(tuning::DATATYPE_COMPILED_AFTER_BYTES, self.datatype) };
        (0..tuning::DATATYPE_COMPILED_AFTER_USES).for_each(|_| drop(elements.runs()));
    }

    /// Like [`Self::random`], but the datatype is new.
    pub fn unused(random: &mut Rng, min_len: usize) -> Self {
        let (entries, extent) = random_kind(random);
        let (element, mut description) = (offsets_of(&entries, 0), describe(&entries));
        let most = if extent.is_some() { (4000 / element.len()).min(40) } else { 4 };
        let extent = extent.unwrap_or_else(|| random_stride(random, element.len()));
        let count = random.usize(..=most.min(20_000 / element.len().max(1)).max(1))
            + min_len.checked_div(element.len()).unwrap_or(0);

        // SAFETY: zeros are valid for every field of this C struct.
        let mut datatype: opal_datatype_t = unsafe { mem::zeroed() };
        datatype.super_.obj_class = &raw mut CLASS;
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
        let datatype = Box::into_raw(Box::new(datatype));
        Self { datatype, description, count, offsets, memory, origin }
    }

    /// The bytes of Open MPI's description of the datatype.
    pub fn description_len(&self) -> usize {
        size_of_val(&self.description[..])
    }

    /// The index in `memory` of the lowest byte.
    pub fn lowest(&self) -> usize {
        (self.origin + self.offsets.iter().min().unwrap_or(&0)) as usize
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
        work(unsafe { Elements::new(self.count, self.datatype) })
    }

    pub fn with_packer(&self, work: impl FnOnce(Packer)) {
        let address = self.memory.as_ptr().wrapping_offset(self.origin).cast_mut();
        // SAFETY: `memory` covers every offset, and `self` is borrowed while `work` reads it.
        work(unsafe { Packer::new(address.cast(), self.count, self.datatype) })
    }

    pub fn with_unpacker(&mut self, work: impl FnOnce(Unpacker)) {
        let address = self.memory.as_mut_ptr().wrapping_offset(self.origin);
        // SAFETY: `memory` covers every offset, and `self` is borrowed exclusively while `work` writes it.
        work(unsafe { Unpacker::new(address.cast(), self.count, self.datatype) })
    }
}

// SAFETY: a shared `Buffer` changes only the class of its datatype, which the code under test must do atomically.
unsafe impl Sync for Buffer {}

impl Drop for Buffer {
    /// Does what Open MPI's `OBJ_RELEASE` does.
    fn drop(&mut self) {
        // SAFETY: `self` owns the datatype, and a class's array of destructors ends with a null.
        unsafe {
            let mut next = (*(*self.datatype).super_.obj_class).cls_destruct_array;
            while let Some(destructor) = *next {
                destructor(self.datatype.cast());
                next = next.add(1);
            }
            drop(Box::from_raw(self.datatype));
        }
    }
}
