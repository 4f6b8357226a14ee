//! Lists the queues for the note on a long wait.

use opal::pml::call::Envelope;

use super::Incoming;

impl Incoming {
    /// The envelopes of the posted receives.
    pub fn receives(&self) -> impl Iterator<Item = Envelope> {
        self.posted.values().map(|receive| receive.request.request().envelope())
    }

    /// For each unexpected message, oldest first, the envelope of a receive that would take just that.
    pub fn unreceived(&self) -> impl Iterator<Item = Envelope> {
        self.unexpected.iter().filter_map(|(_, message)| {
            let context = self.routes.index_of(message.context())?;
            let rank = self.routes.get(context)?.rank(message.source())?;
            Some(Envelope { context, rank, tag: message.tag(), is_send: false })
        })
    }
}
