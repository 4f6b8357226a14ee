//! The context ids of communicators whose ranks have agreed on none, which are those made from a Session's group.
//!
//! Such a communicator has a 128-bit name, which is too long for an envelope. So each process gives it an alias of its
//! own, and introduces that to a peer before its first message there. The peer translates it to its own alias.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use shm::{PeerId, entry};
use slab::Slab;

use crate::matching::Envelope;

/// The extended context id that all ranks have for a communicator.
pub type Name = [u8; 16];

/// The context of an introduction, whose tag is the sender's alias and whose data is the [`Name`].
pub const INTRODUCTION: u32 = Envelope::FIRST_ALIAS;
/// The context of a message on a communicator that this process has freed. No receive matches it.
const FREED: u32 = INTRODUCTION + 1;
const FIRST: u32 = FREED + 1;

/// An introduction may come before its communicator has been made here, or after it has been freed. The two look alike,
/// so a name is dropped if this many newer ones have come early and it still has no communicator.
const MOST_EARLY: usize = 4096;

struct Alias {
    name: Name,
    has_communicator: bool,
    /// The places in [`Aliases::translations`] that have been set to this alias.
    mentions: Vec<(PeerId, usize)>,
}

#[derive(Default)]
pub struct Aliases {
    all: Slab<Alias>,
    by_name: FxHashMap<Name, usize>,
    /// For each peer, and each of its aliases counted from [`FIRST`], this process's alias.
    translations: Vec<Vec<u32>>,
    /// The names that were introduced before they had a communicator, oldest first.
    early: VecDeque<Name>,
}

impl Aliases {
    fn key_of(&mut self, name: Name) -> usize {
        let alias = Alias { name, has_communicator: false, mentions: Vec::new() };
        *self.by_name.entry(name).or_insert_with(|| self.all.insert(alias))
    }

    /// The alias for a new communicator, or `None` if too many are in use.
    pub fn adopt(&mut self, name: Name) -> Option<u32> {
        let room = (Envelope::CONTEXTS - FIRST) as usize - MOST_EARLY - 1;
        if self.all.len() >= room && !self.by_name.contains_key(&name) {
            return None;
        }
        let key = self.key_of(name);
        self.all[key].has_communicator = true;
        Some(FIRST + key as u32)
    }

    /// Notes that the peer `from` calls the communicator `name` by the alias `theirs`. Returns `None` if that is no alias.
    pub fn note_introduction(&mut self, from: PeerId, theirs: u32, name: Name) -> Option<()> {
        let place = theirs.checked_sub(FIRST).filter(|_| theirs < Envelope::CONTEXTS)? as usize;
        if !self.by_name.contains_key(&name) {
            self.early.push_back(name);
        }
        let key = self.key_of(name);
        let known = entry(&mut self.translations, from);
        known.resize(known.len().max(place + 1), FREED);
        known[place] = FIRST + key as u32;
        self.all[key].mentions.push((from, place));
        Some(())
    }

    /// An alias that has waited too long for its communicator. The caller must [forget](Self::forget) it.
    pub fn take_stale(&mut self) -> Option<u32> {
        let name = (self.early.len() > MOST_EARLY).then(|| self.early.pop_front())??;
        let key = *self.by_name.get(&name)?;
        (!self.all[key].has_communicator).then_some(FIRST + key as u32)
    }

    /// The envelope of a message that `from` has sent, as this process's receives know it.
    #[inline(always)]
    pub fn translate(&self, from: PeerId, envelope: Envelope) -> Envelope {
        let Some(place) = envelope.context().checked_sub(FIRST) else {
            return envelope.sent_by(from);
        };
        let own = self.translations.get(from.index()).and_then(|known| known.get(place as usize));
        Envelope::new(own.copied().unwrap_or(FREED), Some(from), envelope.tag())
    }

    /// Frees `context` for reuse, if it is an alias.
    pub fn forget(&mut self, context: u32) {
        let alias = context.checked_sub(FIRST).and_then(|key| self.all.try_remove(key as usize));
        let Some(Alias { name, mentions, .. }) = alias else { return };
        self.by_name.remove(&name);
        for (peer, place) in mentions {
            let translation = &mut self.translations[peer.index()][place];
            if *translation == context {
                *translation = FREED;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: PeerId = PeerId(3);

    fn name(number: usize) -> Name {
        (number as u128).to_ne_bytes()
    }

    fn context_of(aliases: &Aliases, theirs: u32) -> u32 {
        aliases.translate(PEER, Envelope::new(theirs, Some(PeerId::OWN), 7)).context()
    }

    #[test]
    fn a_message_on_a_freed_communicator_never_reaches_the_next_with_its_alias() {
        let mut aliases = Aliases::default();
        aliases.note_introduction(PEER, FIRST + 5, name(1)).unwrap();
        let own = aliases.adopt(name(1)).unwrap();
        assert_eq!(context_of(&aliases, FIRST + 5), own);
        aliases.forget(own);
        assert_eq!(aliases.adopt(name(2)), Some(own));
        assert_eq!([context_of(&aliases, FIRST + 5), context_of(&aliases, 9)], [FREED, 9]);
    }

    #[test]
    fn late_introductions_do_not_use_up_the_aliases() {
        let mut aliases = Aliases::default();
        for number in 0..200_000 {
            let own = aliases.adopt(name(number)).unwrap();
            aliases.forget(own);
            aliases.note_introduction(PEER, FIRST, name(number)).unwrap();
            aliases.take_stale().into_iter().for_each(|stale| aliases.forget(stale));
        }
        assert_eq!(aliases.all.len(), MOST_EARLY);
    }

    #[test]
    fn every_alias_fits_an_envelope() {
        let mut aliases = Aliases::default();
        let count = (0..).map_while(|number| aliases.adopt(name(number))).count();
        assert!(
            count > 60_000 && FIRST as usize + count + MOST_EARLY < Envelope::CONTEXTS as usize
        );
    }
}
