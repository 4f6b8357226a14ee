//! Keeps a datatype's plan with the datatype, and decides when making one pays.
//!
//! A datatype has no field to spare, and only the program's threads may give it an attribute. But every object of Open
//! MPI's points to its class, which lists the destructors. So a datatype gets a subclass of its own, which holds the
//! record and whose destructor frees it. That takes no lock and no call of Open MPI's, and a new type at the same address
//! starts with its plain class. A duplicate does too, since Open MPI copies all but the class and the reference count.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use opal_sys::*;
use policy::tuning;

use super::description::Description;
use super::plan::Plan;

#[repr(C)]
struct Record {
    /// The datatype's class. Its parent is the class that the datatype had before.
    class: opal_class_t,
    /// How many walks have started without a plan. Threads may lose some counts, which only delays the plan.
    uses: AtomicUsize,
    /// The packed bytes of those walks.
    bytes: AtomicUsize,
    plan: OnceLock<Plan>,
}

/// The destructors of every record's class. This array's address also tells such a class from Open MPI's own.
static DESTRUCTORS: [opal_destruct_t; 2] = [Some(destruct), None];

/// Frees the record of `object`, gives it back its class, and runs the destructors of that.
///
/// # Safety
/// `object` must be a datatype that has a record, and that nothing uses any more.
unsafe extern "C" fn destruct(object: *mut opal_object_t) {
    // SAFETY: `record_of` made the class from a `Box`, to which nothing else points. Open MPI ends each class's array of
    // destructors with a null.
    unsafe {
        let parent = Box::from_raw((*object).obj_class.cast::<Record>()).class.cls_parent;
        (*object).obj_class = parent;
        let mut next = (*parent).cls_destruct_array;
        while let Some(destructor) = *next {
            destructor(object);
            next = next.add(1);
        }
    }
}

/// Returns the record of `datatype`, which gets one if it has none.
///
/// # Safety
/// `datatype` must stay alive for `'a`.
#[inline(always)]
unsafe fn record_of<'a>(datatype: *const opal_datatype_t) -> &'a Record {
    let destructors = DESTRUCTORS.as_ptr().cast_mut();
    // SAFETY: the caller keeps the datatype alive, and so its class. Open MPI touches `obj_class` only to construct and
    // destruct an object, and only this function replaces it in between. A class with `DESTRUCTORS` starts a `Record`.
    unsafe {
        let place = AtomicPtr::from_ptr((&raw const (*datatype).super_.obj_class).cast_mut());
        let class = place.load(Acquire);
        if (*class).cls_destruct_array == destructors {
            return &*class.cast();
        }
        let own = Box::into_raw(Box::new(Record {
            class: opal_class_t { cls_parent: class, cls_destruct_array: destructors, ..*class },
            uses: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            plan: OnceLock::new(),
        }));
        match place.compare_exchange(class, own.cast(), AcqRel, Acquire) {
            Ok(_) => &*own,
            Err(of_other_thread) => {
                drop(Box::from_raw(own));
                &*of_other_thread.cast()
            }
        }
    }
}

/// Returns the plan for a walk over `len` bytes of `datatype`, or `None` while the type has been used too little to
/// repay compiling it.
///
/// # Safety
/// `datatype` must be committed, and stay alive for `'a`.
#[inline(always)]
pub unsafe fn plan_for<'a>(datatype: *const opal_datatype_t, len: usize) -> Option<&'a Plan> {
    // SAFETY: the caller keeps the committed datatype alive.
    let (record, description) = unsafe { (record_of(datatype), Description::of(datatype)) };
    record.plan.get().or_else(|| {
        let [uses, bytes] = [(&record.uses, 1), (&record.bytes, len)].map(|(count, more)| {
            let sum = count.load(Relaxed).saturating_add(more);
            count.store(sum, Relaxed);
            sum
        });
        let pays = bytes >= tuning::DATATYPE_COMPILED_AFTER_BYTES
            && (uses >= tuning::DATATYPE_COMPILED_AFTER_USES
                || bytes >= description.len() * tuning::DATATYPE_COMPILED_AFTER_BYTES_PER_STEP);
        pays.then(|| record.plan.get_or_init(|| Plan::new(description)))
    })
}
