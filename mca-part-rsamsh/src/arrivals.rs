//! Works out which of a receiver's partitions are whole, from the arrival of the sender's, which may have another size.

use std::ops::Range;

use crate::wire::Shape;

/// Both ends' partitions are laid along one line, whose unit is a byte. If the partitions of either end are empty, the
/// unit is such that both ends' partitions span the same length.
pub struct Arrivals {
    sent_width: usize,
    own_width: usize,
    /// The end of the sender's last partition on the line.
    end: usize,
    /// How many units of each of the receiver's partitions have arrived in this epoch.
    arrived: Vec<usize>,
}

impl Arrivals {
    pub fn new(sent: Shape, own: Shape) -> Self {
        let (sent_width, own_width) = if sent.part_len > 0 && own.part_len > 0 {
            (sent.part_len, own.part_len)
        } else {
            (own.parts, sent.parts.max(1))
        };
        Self { sent_width, own_width, end: sent.parts * sent_width, arrived: vec![0; own.parts] }
    }

    pub fn reset(&mut self) {
        self.arrived.fill(0);
    }

    /// The stretch of the line that the sender fills in the receiver's `part`.
    fn span(&self, part: usize) -> Range<usize> {
        part * self.own_width..self.end.min((part + 1) * self.own_width)
    }

    /// Whether all of the receiver's `part` has arrived. One that lies beyond the sender's data never has.
    pub fn is_whole(&self, part: usize) -> bool {
        self.arrived[part] > 0 && self.arrived[part] == self.span(part).len()
    }

    /// Notes the arrival of the sender's partitions `sent`, and calls `whole` with each of the receiver's that this
    /// completes.
    pub fn note(&mut self, sent: &Range<usize>, mut whole: impl FnMut(usize)) {
        let (start, end) = (sent.start * self.sent_width, sent.end * self.sent_width);
        for part in start / self.own_width..end.div_ceil(self.own_width).min(self.arrived.len()) {
            let span = self.span(part);
            self.arrived[part] += end.min(span.end) - start.max(span.start);
            if self.is_whole(part) {
                whole(part);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_whole_once_with_its_last_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [sent, own] =
                [(); 2].map(|()| Shape { parts: random.usize(0..9), part_len: random.usize(1..9) });
            let (mut arrivals, mut order) =
                (Arrivals::new(sent, own), Vec::from_iter(0..sent.parts));
            let (mut has_come, mut told) = (vec![false; sent.len()], vec![0; own.parts]);
            random.shuffle(&mut order);
            for part in order {
                has_come[sent.bytes(&(part..part + 1))].fill(true);
                arrivals.note(&(part..part + 1), |whole| told[whole] += 1);
                for (part, told) in told.iter().enumerate() {
                    let bytes = has_come.chunks(own.part_len).nth(part);
                    let is_whole = bytes.is_some_and(|bytes| !bytes.contains(&false));
                    assert_eq!((arrivals.is_whole(part), *told), (is_whole, is_whole.into()));
                }
            }
        }
    }

    #[test]
    fn empty_partitions_arrive_in_proportion() {
        let mut arrivals =
            Arrivals::new(Shape { parts: 3, part_len: 0 }, Shape { parts: 2, part_len: 0 });
        let mut note = |part| {
            let mut whole = Vec::new();
            arrivals.note(&(part..part + 1), |part| whole.push(part));
            whole
        };
        assert_eq!([note(2), note(1), note(0)], [vec![], vec![1], vec![0]]);
    }
}
