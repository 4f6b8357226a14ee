//! Every public item of 0.1.0, with its signature. Most of this holds by compiling. It is never edited to suit a
//! change, and the library may have more than it names. The conformance suite holds the items to their meanings.
#![allow(clippy::type_complexity, dead_code, reason = "signatures are written out, and not called")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::ops::{Add, Mul, RangeBounds, Sub};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::task::Waker;
use std::time::Duration;

use am_rdma::{
    Access, Address, AddressVector, Arrival, Buffer, Builder, Channel, Completion, Context,
    Counter, Datatype, Element, Endpoint, Error, Form, InProcess, Input, Key, LongDouble, Op,
    Operation, Output, Peer, Region, Remote, Rights, Sender,
};
use static_assertions::assert_impl_all;
use zerocopy::{FromBytes, Immutable, IntoBytes};

type Outcome<T = ()> = Result<T, Error>;

macro_rules! signatures {
    ($($item:expr => $type:ty;)*) => { $(let _: $type = $item;)* };
}

macro_rules! implement {
    ($([$($type:ty),+]: $traits:tt;)*) => { $($(implement!(@ $type, $traits);)+)* };
    (@ $type:ty, [$($trait:path),+]) => { assert_impl_all!($type: $($trait),+); };
}

implement! {
    [
        Access, Address, AddressVector, Arrival, Builder, Completion, Counter, Datatype, Endpoint,
        Error, Form, Key, LongDouble, Op, Peer, Remote, Rights, Sender
    ]: [Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe];
    [Buffer, Input, Operation, Output, Region]: [Debug, Send, Sync, Unpin];
    [Context]: [Debug, Send, Unpin];
    [InProcess]: [Channel, Default, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe];
    [
        Access, AddressVector, Buffer, Builder, Counter, Endpoint, Input, Operation, Output, Remote
    ]: [Clone];
    [Address, Completion, Error, Sender]: [Clone, Eq];
    [Datatype, Form, Key, Op, Peer]: [Copy, Eq, Hash];
    [Rights]: [Copy, Eq];
    [Peer]: [Ord];
    [Counter]: [Default];
    [Error]: [std::error::Error];
    [Address]: [AsRef<[u8]>, Display, FromStr<Err = Error>, Hash];
    [Input]: [From<Buffer>, From<Output>];
    [Output]: [From<Buffer>];
    [LongDouble]: [
        Copy, Default, PartialOrd, From<f64>, Add<Output = LongDouble>, Sub<Output = LongDouble>,
        Mul<Output = LongDouble>, FromBytes, IntoBytes, Immutable
    ];
}

// These work in constants.
const _: (Remote, u64) = (Remote::new(Key::from_bits(1), 0), Key::from_bits(1).to_bits());
const _: [u8; 16] = LongDouble::from_ne_bytes([0; 16]).to_ne_bytes();
const _: [usize; 2] = [Datatype::U8.size(), Datatype::U8.alignment()];

/// Each type parameter stands for any type with the released bounds, so no bound can have been tightened.
fn functions<T, C, Bytes, List, Range, Owner, Open, Handler, Buffers, Pieces, In, In2, Out>()
where
    T: Element,
    C: Channel,
    Bytes: AsRef<[u8]>,
    List: IntoIterator<Item: AsRef<[u8]>>,
    Range: RangeBounds<usize>,
    Owner: Send + Sync + 'static,
    Open: FnMut() -> io::Result<C>,
    Handler: FnMut(&Sender, &[u8], &mut Vec<u8>) + Send + 'static,
    Buffers: IntoIterator<Item = Buffer>,
    Pieces: IntoIterator<Item = (u64, usize)>,
    In: Into<Input>,
    In2: Into<Input>,
    Out: Into<Output>,
{
    signatures! {
        Access::new => fn(Rights) -> Access;
        Access::by_virtual_address => fn(Access) -> Access;
        Access::count_reads => fn(Access, &Counter) -> Access;
        Access::count_writes => fn(Access, &Counter) -> Access;

        Address::from_bytes => fn(&[u8]) -> Outcome<Address>;

        AddressVector::table => fn() -> AddressVector;
        AddressVector::map => fn() -> AddressVector;
        AddressVector::create_named => fn(&str) -> Outcome<AddressVector>;
        AddressVector::open_named => fn(&str) -> Outcome<AddressVector>;
        AddressVector::insert => fn(&AddressVector, Bytes) -> Outcome<Peer>;
        AddressVector::insert_all => fn(&AddressVector, List) -> Vec<Outcome<Peer>>;
        AddressVector::remove => fn(&AddressVector, Peer) -> Outcome<Address>;
        AddressVector::lookup => fn(&AddressVector, Peer) -> Option<Address>;
        AddressVector::peer_of => fn(&AddressVector, &Address) -> Option<Peer>;
        AddressVector::len => fn(&AddressVector) -> usize;
        AddressVector::is_empty => fn(&AddressVector) -> bool;

        Buffer::zeroed => fn(usize) -> Buffer;
        Buffer::from_slice::<T> => fn(&[T]) -> Buffer;
        Buffer::from_raw_parts => unsafe fn(*mut u8, usize, Owner) -> Buffer;
        Buffer::len => fn(&Buffer) -> usize;
        Buffer::is_empty => fn(&Buffer) -> bool;
        Buffer::slice => fn(&Buffer, Range) -> Outcome<Buffer>;
        Buffer::read::<T> => fn(&Buffer, usize, &mut [T]) -> Outcome;
        Buffer::write::<T> => fn(&Buffer, usize, &[T]) -> Outcome;
        Buffer::get::<T> => fn(&Buffer, usize) -> Outcome<T>;
        Buffer::to_vec::<T> => fn(&Buffer) -> Vec<T>;
        Buffer::as_ptr => fn(&Buffer) -> *mut u8;

        Builder::contexts => fn(Builder, usize) -> Builder;
        Builder::queue_size => fn(Builder, usize) -> Builder;
        Builder::set => fn(Builder, &str, &str) -> Outcome<Builder>;
        Builder::open => fn(Builder) -> Outcome<(Endpoint, Vec<Context>)>;
        Builder::open_over::<C> => fn(Builder, Open) -> Outcome<(Endpoint, Vec<Context>)>;

        C::address => fn(&C) -> Vec<u8>;
        C::largest_message => fn(&C) -> usize;
        C::connect => fn(&mut C, &[u8]) -> io::Result<u64>;
        C::send => fn(&mut C, u64, &[u8]) -> io::Result<()>;
        C::receive => fn(&mut C) -> Option<Arrival>;
        C::sleep => fn(&mut C, Duration);
        C::waker => fn(&C) -> Waker;

        Context::post => fn(&mut Context, Peer, &Operation) -> Outcome;
        Context::progress => fn(&mut Context) -> bool;
        Context::take_completion => fn(&mut Context) -> Option<Completion>;
        Context::on_message => fn(&mut Context, u32, Handler);
        Context::largest_message => fn(&Context) -> usize;
        Context::insert_all => fn(&mut Context, List, u64) -> Outcome;
        Context::wait => fn(&mut Context, Duration) -> Outcome<Completion>;
        Context::wait_for => fn(&mut Context, &Counter, u64, Duration) -> Outcome;
        Context::flush => fn(&mut Context, Duration) -> Outcome;
        Context::close => fn(Context, Duration) -> Outcome;

        Counter::new => fn() -> Counter;
        Counter::get => fn(&Counter) -> u64;
        Counter::add => fn(&Counter, u64);
        Counter::errors => fn(&Counter) -> u64;
        Counter::take_errors => fn(&Counter) -> u64;
        Counter::wait => fn(&Counter, u64, Duration) -> Outcome;

        Datatype::ALL => &'static [Datatype];
        Datatype::size => fn(Datatype) -> usize;
        Datatype::alignment => fn(Datatype) -> usize;
        T::DATATYPE => Datatype;
        |element| [element; 2] => fn(T) -> [T; 2];
        Op::ALL => &'static [Op];
        Form::largest_count => fn(Form, Op, Datatype) -> Outcome<usize>;

        Endpoint::open => fn(&AddressVector) -> Outcome<(Endpoint, Context)>;
        Endpoint::builder => fn(&AddressVector) -> Builder;
        Endpoint::address => fn(&Endpoint) -> &Address;
        Endpoint::register => fn(&Endpoint, &Buffer, Access) -> Region;

        InProcess::new => fn() -> InProcess;

        Input::scattered => fn(Buffers) -> Input;
        Input::from => fn([T; 3]) -> Input;
        |array| Input::from(array) => fn(&[T; 3]) -> Input;
        |slice| Input::from(slice) => fn(&[T]) -> Input;
        |buffer| Input::from(buffer) => fn(&Buffer) -> Input;
        Output::scattered => fn(Buffers) -> Output;
        |buffer| Output::from(buffer) => fn(&Buffer) -> Output;

        Key::from_bits => fn(u64) -> Key;
        Key::to_bits => fn(Key) -> u64;

        LongDouble::from_ne_bytes => fn([u8; 16]) -> LongDouble;
        LongDouble::to_ne_bytes => fn(LongDouble) -> [u8; 16];
        LongDouble::to_f64 => fn(LongDouble) -> f64;

        Operation::write => fn(In, Remote) -> Operation;
        Operation::inject::<T> => fn(&[T], Remote) -> Operation;
        Operation::read => fn(Out, Remote) -> Operation;
        Operation::atomic => fn(Op, Datatype, In, Remote) -> Operation;
        Operation::fetch_atomic => fn(Op, Datatype, In, Out, Remote) -> Operation;
        Operation::compare_atomic => fn(Op, Datatype, In, In2, Out, Remote) -> Operation;
        Operation::message => fn(u32, In) -> Operation;
        Operation::query => fn() -> Operation;
        Operation::tag => fn(Operation, u64) -> Operation;
        Operation::to_context => fn(Operation, usize) -> Operation;
        Operation::with_data => fn(Operation, u64) -> Operation;
        Operation::count => fn(Operation, &Counter) -> Operation;
        Operation::quiet => fn(Operation) -> Operation;
        Operation::complete_locally => fn(Operation) -> Operation;
        Operation::after => fn(Operation, &Counter, u64) -> Operation;

        Region::key => fn(&Region) -> Key;
        Region::address => fn(&Region) -> u64;

        Remote::new => fn(Key, u64) -> Remote;
        Remote::scattered => fn(Key, Pieces) -> Outcome<Remote>;
    }
}

fn variants_and_fields() {
    use Error::*;
    signatures! {
        Arrival::Message => fn(u64, Vec<u8>) -> Arrival;
        Arrival::Closed => fn(u64) -> Arrival;

        |tag| Completion::Done { tag } => fn(u64) -> Completion;
        |tag, bytes| Completion::Reply { tag, bytes } => fn(u64, Vec<u8>) -> Completion;
        |tag, count| Completion::Contexts { tag, count } => fn(u64, usize) -> Completion;
        |tag, peer| Completion::Inserted { tag, peer } => fn(u64, Peer) -> Completion;
        |tag, error| Completion::Failed { tag, error } => fn(u64, Error) -> Completion;
        |sender, data| Completion::Arrived { sender, data } => fn(Sender, u64) -> Completion;

        [Key, Bounds, Rights, Misaligned, TooLong, NoHandler, HandlerPanicked] => [Error; 7];
        [BadAddress, UnknownPeer, ReadOnly, ConnectTimeout, Busy, TimedOut, Stalled] => [Error; 7];
        [Invalid, Unreachable, Gone, System] => [fn(String) -> Error; 4];
        InvalidAtomic => fn(Form, Op, Datatype) -> Error;
        Version => fn(u32) -> Error;
        NoContext => fn(usize) -> Error;
        Failures => fn(u64) -> Error;

        Peer => fn(u64) -> Peer;
        |Sender { address, context, .. }| (address, context) => fn(Sender) -> (Address, usize);
    }
}

/// Programs may match these two without a wildcard.
fn closed_enums(form: Form, rights: Rights) {
    let (Form::Write | Form::Fetch | Form::Compare) = form;
    let (Rights::Read | Rights::Write | Rights::ReadWrite) = rights;
}

/// It has only the methods that a channel had to have.
struct Silent;

impl Channel for Silent {
    fn address(&self) -> Vec<u8> {
        b"\x01\xab".into()
    }

    fn largest_message(&self) -> usize {
        1024
    }

    fn connect(&mut self, _: &[u8]) -> io::Result<u64> {
        Ok(0)
    }

    fn send(&mut self, _: u64, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn receive(&mut self) -> Option<Arrival> {
        None
    }
}

fn builder() -> Builder {
    Endpoint::builder(&AddressVector::table())
}

#[test]
fn a_channel_with_the_required_methods_carries_an_endpoint() {
    let channel: Box<dyn Channel> = Box::new(Silent);
    let (endpoint, contexts) = builder().open_over(|| Ok(Silent)).unwrap();
    assert!(contexts.len() == 1 && endpoint.address().as_ref().ends_with(&channel.address()));
}

#[test]
fn enums_keep_their_numbers() {
    use Op::*;
    let ops = [
        Min, Max, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, Read,
        Write, SwapIfEq, SwapIfNe, SwapIfLe, SwapIfLt, SwapIfGe, SwapIfGt, MaskedSwap,
    ];
    assert!(Op::ALL.starts_with(&ops) && ops.iter().map(|op| *op as u8).eq(0..19));
    assert_eq!([Form::Write, Form::Fetch, Form::Compare].map(|form| form as u8), [0, 1, 2]);
    assert_eq!([Rights::Read, Rights::Write, Rights::ReadWrite].map(|it| it as u8), [1, 2, 3]);
}

#[test]
fn each_element_has_its_datatype() {
    fn of<T: Element>(released: Datatype, size: usize) -> Datatype {
        assert_eq!((T::DATATYPE, released.size()), (released, size));
        assert_eq!((size_of::<T>(), align_of::<T>()), (size, released.alignment()));
        released
    }
    let datatypes = [
        of::<i8>(Datatype::I8, 1),
        of::<u8>(Datatype::U8, 1),
        of::<i16>(Datatype::I16, 2),
        of::<u16>(Datatype::U16, 2),
        of::<i32>(Datatype::I32, 4),
        of::<u32>(Datatype::U32, 4),
        of::<i64>(Datatype::I64, 8),
        of::<u64>(Datatype::U64, 8),
        of::<f32>(Datatype::F32, 4),
        of::<f64>(Datatype::F64, 8),
        of::<LongDouble>(Datatype::LongDouble, 16),
        of::<[f32; 2]>(Datatype::ComplexF32, 8),
        of::<[f64; 2]>(Datatype::ComplexF64, 16),
        of::<[LongDouble; 2]>(Datatype::ComplexLongDouble, 32),
    ];
    assert!(Datatype::ALL.starts_with(&datatypes));
    assert!(datatypes.iter().map(|datatype| *datatype as u8).eq(0..14));
}

#[test]
fn the_builder_takes_each_setting_at_both_ends_of_its_range() {
    for (name, values) in [
        ("bulk_quota", "1k 1g"),
        ("bulk_size", "0 1g"),
        ("chunk_size", "256 64k"),
        ("connect_timeout", "1ms 24h"),
        ("far_latency", "0ns 24h"),
        ("overlap_max", "0 1024g"),
        ("ring_slots", "2 16384"),
        ("scif_bulk_size", "0 1g"),
        ("scif_library", "libscif.so.0 /any/path.so"),
        ("single_copy", "auto get put off"),
        ("single_copy_chunk", "4k 1g"),
        ("single_copy_min", "1k 1024g"),
        ("sleep", "0 1"),
        ("sleep_after", "1us 24h"),
        ("transport", "auto shm scif"),
        ("uncached_min", "0 1024g"),
        ("watched_peers", "0 1024"),
        ("yield_after", "1us 24h"),
    ] {
        for value in values.split(' ') {
            assert_eq!(builder().set(name, value).err(), None);
        }
        assert!(matches!(builder().set(name, ""), Err(Error::Invalid(_))), "{name}");
    }
    assert!(matches!(builder().set("nonesuch", "1"), Err(Error::Invalid(_))));
}

#[test]
fn an_address_as_text_is_a_scheme_and_its_bytes_in_hex() {
    let (endpoint, _contexts) = builder().open_over(|| Ok(Silent)).unwrap();
    let address = endpoint.address();
    let digits: String = address.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(address.to_string(), format!("am-rdma:{digits}"));
    assert_eq!(format!(" am-rdma:{digits}\n").parse().as_ref(), Ok(address));
    assert_eq!(digits.parse::<Address>(), Err(Error::BadAddress));
}

#[test]
fn an_address_of_the_release_is_read_or_refused_by_its_version() {
    let text = "am-rdma:01000000efcdab896745230100020001ab";
    let read = text.parse::<Address>().map(|address| address.to_string());
    assert!(read == Ok(text.to_owned()) || read == Err(Error::Version(1)), "{read:?}");
}
