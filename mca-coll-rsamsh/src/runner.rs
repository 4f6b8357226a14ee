//! Keeps a channel together with the schedule of the request that it is running.

use std::pin::Pin;
use std::task::{Context, Poll};

use schedules::Result;

use crate::channel::Channel;
use crate::job::{Job, Request, Work};

/// A channel, with the memory in which it keeps the schedule of its current request.
pub trait Runner {
    fn start(&mut self, request: Request);

    /// Advances the current request, and returns it once it has ended.
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<(Request, Result)>;
}

type Ended = (Box<Channel>, Request, Result);

async fn run(mut channel: Box<Channel>, mut request: Request) -> Ended {
    let Job { work: Some(Work { call, collective, .. }), for_forming, .. } = request.job() else {
        unreachable!("a request without work has been queued")
    };
    let outcome = channel.run(*call, collective, for_forming).await;
    (channel, request, outcome)
}

/// The [`Runner`] for [`run`], whose future `F` has no name. Every request's future lies in the one box, so starting a
/// request allocates nothing.
struct Reusing<F, R> {
    run: R,
    channel: Option<Box<Channel>>,
    schedule: Pin<Box<Option<F>>>,
}

impl<F: Future<Output = Ended>, R: Fn(Box<Channel>, Request) -> F> Runner for Reusing<F, R> {
    fn start(&mut self, request: Request) {
        let channel = self.channel.take().expect("a channel was given a second request at once");
        self.schedule.set(Some((self.run)(channel, request)));
    }

    fn poll(&mut self, task: &mut Context<'_>) -> Poll<(Request, Result)> {
        let schedule = self.schedule.as_mut().as_pin_mut().expect("an idle channel was polled");
        schedule.poll(task).map(|(channel, request, outcome)| {
            self.channel = Some(channel);
            (request, outcome)
        })
    }
}

pub fn for_channel(channel: Channel) -> Box<dyn Runner> {
    Box::new(Reusing { run, channel: Some(Box::new(channel)), schedule: Box::pin(None) })
}
