//! [`Operation`], by which a program describes what to do, and the checks that its parts fit each other.

use kernels::Action;

use super::local::{Input, Output};
use super::remote::Remote;
use crate::{Counter, Datatype, Element, Error, Form, Op};

impl Form {
    /// The most elements that one operation of this form can have.
    ///
    /// # Errors
    /// [`Error::InvalidAtomic`] if `op` does not go with this form or with `datatype`.
    #[inline]
    pub fn largest_count(self, op: Op, datatype: Datatype) -> Result<usize, Error> {
        let action = Action { op, datatype, fetches: self != Self::Write };
        let suits = match self {
            Self::Write => !action.compares() && op != Op::Read,
            Self::Fetch => !action.compares(),
            Self::Compare => action.compares(),
        };
        if !suits || !action.exists() {
            return Err(Error::InvalidAtomic(self, op, datatype));
        }
        Ok(isize::MAX as usize >> datatype.size().ilog2())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    Write,
    Read,
    Atomic(Form, Op, Datatype),
    Message(u32),
    Query,
}

/// A read, write, atomic or message to be done at a peer. It can be [posted](crate::Context::post) any number of times.
///
/// By default it goes to the peer's context 0, starts at once, completes when it has taken effect there, and queues a
/// [`Completion`](crate::Completion) with tag 0. Operations are not ordered among themselves. To run one after another,
/// wait for the first, or use [`Self::after`].
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is posted"]
pub struct Operation {
    pub(super) what: What,
    pub(super) input: Input,
    pub(super) compare: Option<Input>,
    pub(super) output: Option<Output>,
    pub(super) remote: Remote,
    pub(super) tag: u64,
    pub(super) data: Option<u64>,
    pub(super) counter: Option<Counter>,
    pub(super) is_quiet: bool,
    pub(super) ends_locally: bool,
    pub(crate) context: usize,
    pub(crate) trigger: Option<(Counter, u64)>,
}

impl Operation {
    #[inline]
    fn new(what: What, input: Input, output: Option<Output>, remote: Remote) -> Self {
        let (compare, tag, data, counter, is_quiet, ends_locally, context, trigger) =
            Default::default();
        Self {
            what,
            input,
            compare,
            output,
            remote,
            tag,
            data,
            counter,
            is_quiet,
            ends_locally,
            context,
            trigger,
        }
    }

    /// Writes `input`, which may have any length, to `remote`.
    #[inline]
    pub fn write(input: impl Into<Input>, remote: Remote) -> Self {
        Self::new(What::Write, input.into(), None, remote)
    }

    /// A [quiet](Self::quiet) write of a copy of `values`, so that the caller may reuse them at once.
    #[inline]
    pub fn inject<T: Element>(values: &[T], remote: Remote) -> Self {
        Self::write(values, remote).quiet()
    }

    /// Reads from `remote` until `output`, which may have any length, is full.
    #[inline]
    pub fn read(output: impl Into<Output>, remote: Remote) -> Self {
        Self::new(What::Read, Input::NONE, Some(output.into()), remote)
    }

    /// Applies `op` to as many elements at `remote` as there are `operands`. Each element changes
    /// atomically, whichever context serves it.
    #[inline]
    pub fn atomic(op: Op, datatype: Datatype, operands: impl Into<Input>, remote: Remote) -> Self {
        Self::new(What::Atomic(Form::Write, op, datatype), operands.into(), None, remote)
    }

    /// Like [`Self::atomic`], but also fills `old` with the values that the elements held before. [`Op::Read`] takes
    /// its length from `old`, so its operands may be empty.
    #[inline]
    pub fn fetch_atomic(
        op: Op,
        datatype: Datatype,
        operands: impl Into<Input>,
        old: impl Into<Output>,
        remote: Remote,
    ) -> Self {
        Self::new(
            What::Atomic(Form::Fetch, op, datatype),
            operands.into(),
            Some(old.into()),
            remote,
        )
    }

    /// Like [`Self::fetch_atomic`], but for the swaps, which need a compare value or a mask for each element.
    #[inline]
    pub fn compare_atomic(
        op: Op,
        datatype: Datatype,
        operands: impl Into<Input>,
        compares: impl Into<Input>,
        old: impl Into<Output>,
        remote: Remote,
    ) -> Self {
        let what = What::Atomic(Form::Compare, op, datatype);
        let fetching = Self::new(what, operands.into(), Some(old.into()), remote);
        Self { compare: Some(compares.into()), ..fetching }
    }

    /// Runs one of the peer's [handlers](crate::Context::on_message) on `input`. It completes as a
    /// [`Completion::Reply`](crate::Completion::Reply).
    #[inline]
    pub fn message(handler: u32, input: impl Into<Input>) -> Self {
        Self::new(What::Message(handler), input.into(), None, Remote::NONE)
    }

    /// Asks how many contexts the peer has. It completes as a
    /// [`Completion::Contexts`](crate::Completion::Contexts).
    pub fn query() -> Self {
        Self::new(What::Query, Input::NONE, None, Remote::NONE)
    }

    /// Sets the tag by which the program recognises the operation's [`Completion`](crate::Completion).
    #[inline]
    pub fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }

    /// Sends the operation to the context with this number, at a peer that has several.
    #[inline]
    pub fn to_context(self, context: usize) -> Self {
        Self { context, ..self }
    }

    /// Makes the target queue a [`Completion::Arrived`](crate::Completion::Arrived) with `data`, once the whole
    /// operation has taken effect. Only writes and atomics can carry data.
    #[inline]
    pub fn with_data(self, data: u64) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Adds 1 to the successes or the errors of `counter` when the operation completes.
    #[inline]
    pub fn count(self, counter: &Counter) -> Self {
        Self { counter: Some(counter.clone()), ..self }
    }

    /// Queues a completion only if the operation fails. Its counter, if any, still counts a success.
    #[inline]
    pub fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    /// Makes the operation complete as soon as its input may be reused. If the target then refuses it, a failure
    /// follows the success. An operation that brings data back still completes only when that data has come.
    #[inline]
    pub fn complete_locally(self) -> Self {
        Self { ends_locally: true, ..self }
    }

    /// Holds the operation back until `counter` has reached `threshold`. Lower thresholds start first. If the counter
    /// shows errors before then, the operation fails with [`Error::Failures`], so a failure passes down a chain of
    /// operations.
    pub fn after(self, counter: &Counter, threshold: u64) -> Self {
        Self { trigger: Some((counter.clone(), threshold)), ..self }
    }

    pub(crate) fn is_query(&self) -> bool {
        self.what == What::Query
    }

    /// How many bytes the operation works on: those of its output if it has one, and else those of its input.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.output.as_ref().map_or(self.input.len(), Output::len)
    }

    /// Checks all that can be known without the target: lengths, types, and that the atomic exists.
    #[inline]
    pub(crate) fn check(&self, largest_message: usize) -> Result<(), Error> {
        let len = self.len();
        if let Some(layout) = self.remote.layout() {
            same_length("remote pieces", layout.len(), len)?;
        }
        match self.what {
            What::Write => Ok(()),
            What::Atomic(form, op, datatype) => self.check_atomic(form, op, datatype),
            _ if self.data.is_some() => {
                Err(Error::Invalid("only writes and atomics carry completion data".into()))
            }
            What::Message(_) if len > largest_message => Err(Error::TooLong),
            _ => Ok(()),
        }
    }

    fn check_atomic(&self, form: Form, op: Op, datatype: Datatype) -> Result<(), Error> {
        form.largest_count(op, datatype)?;
        let len = self.len();
        let operands = (op != Op::Read).then_some(&self.input);
        for (name, input) in [("operands", operands), ("compare values", self.compare.as_ref())] {
            let Some(input) = input else { continue };
            if ![datatype, Datatype::U8].contains(&input.datatype) {
                let given = input.datatype;
                return Err(Error::Invalid(format!(
                    "the {name} are {given:?}, but must be {datatype:?}"
                )));
            }
            same_length(name, input.len(), len)?;
        }
        if !len.is_multiple_of(datatype.size()) {
            return Err(Error::Invalid(format!("{len} bytes are no whole number of {datatype:?}")));
        }
        self.remote.check_elements(datatype)
    }
}

#[inline]
fn same_length(what: &str, found: usize, wanted: usize) -> Result<(), Error> {
    if found == wanted {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the {what} have {found} bytes, but must have {wanted}, as the rest"
    )))
}
