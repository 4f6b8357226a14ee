/* Keeps ob1's gets and puts inside a short receive buffer. See truncation.h. */
#include "truncation.h"

#include "libmpi.h"

/* Defining this guard skips peruse-internal.h, which includes a header that is not installed. Only macros that are not
 * used here need it. */
#define _PERUSE_INTERNAL_H_
#include "ompi/mca/bml/bml.h"
#include "ompi/mca/pml/base/pml_base_recvreq.h"
#include "opal/mca/btl/base/base.h"

/* This symbol of libmpi is weak, since a program may load OPAL without libmpi. */
#pragma weak mca_pml_base_recv_request_t_class

/* ob1's headers are not installed, so two of its structs are repeated here: the last fields of mca_pml_ob1_rdma_frag_t,
 * and the header by which a receiver asks the sender for a put. */
struct fragment {
    mca_pml_base_recv_request_t *receive;
    uint32_t retries;
    void (*on_put)(opal_object_t *fragment, int64_t len);
    uint64_t offset;
    void *local_address;
    void *local_handle;
    uint64_t remote_address;
    union {
        uint8_t remote_handle[MCA_BTL_REG_HANDLE_MAX_SIZE];
        /* The receiver of a put does not use remote_handle, so its space holds the state of a diverted put: ob1's
         * callback, the temporary buffer, and how many of its bytes fit the program's buffer. */
        struct {
            void (*on_put)(opal_object_t *fragment, int64_t len);
            void *bytes;
            size_t kept;
        } diverted;
    };
};
struct put_request {
    uint8_t type, flags;
    opal_ptr_t send, fragment, receive;
    uint64_t offset, address, len;
};
enum { TAG_OF_PUT_REQUEST = MCA_BTL_TAG_PML + 8 };

/* The original functions of each wrapped BTL. */
static struct inner {
    mca_btl_base_module_t *btl;
    mca_btl_base_module_get_fn_t get;
    mca_btl_base_module_send_fn_t send;
} *inners;
static size_t inner_count;

static struct inner *inner_of(const mca_btl_base_module_t *btl)
{
    for (size_t at = 0; at < inner_count; at++) {
        if (inners[at].btl == btl)
            return &inners[at];
    }
    return NULL;
}

/* Returns the last fields of one of ob1's fragments, found from the size in its class. */
static struct fragment *end_of(opal_object_t *object)
{
    return (struct fragment *)((char *)object + object->obj_class->cls_sizeof) - 1;
}

/* Returns how many of the `len` bytes that ob1's fragment `object` would write at `address` lie within the receive
 * buffer. */
static size_t bytes_that_fit(opal_object_t *object, const void *address, size_t len)
{
    const struct fragment *fragment = end_of(object);
    /* If the address does not match, this release lays its fragments out differently, and the transfer is left
     * whole. */
    if (fragment->local_address != address)
        return len;
    const mca_pml_base_request_t *receive = &fragment->receive->req_base;
    size_t remaining = receive->req_count * receive->req_datatype->super.size;
    remaining = remaining > fragment->offset ? remaining - fragment->offset : 0;
    return remaining < len ? remaining : len;
}

/* Whether a get comes from ob1, which passes its record of the BTL as `context` and its fragment as `data`. The answer
 * is cached by callback, to save comparing class names. */
static bool is_from_ob1(const mca_btl_base_module_t *btl, mca_btl_base_rdma_completion_fn_t callback,
                        const mca_bml_base_btl_t *context, const opal_object_t *data)
{
    static _Atomic mca_btl_base_rdma_completion_fn_t of_ob1, of_another;
    if (callback == of_ob1 || callback == of_another)
        return callback == of_ob1;
    bool is_ob1 = context != NULL && data != NULL && context->btl == btl &&
                  strcmp(data->obj_class->cls_name, "mca_pml_ob1_rdma_frag_t") == 0;
    *(is_ob1 ? &of_ob1 : &of_another) = callback;
    return is_ob1;
}

static int outer_get(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint, void *local, uint64_t remote,
                     mca_btl_base_registration_handle_t *local_handle, mca_btl_base_registration_handle_t *remote_handle,
                     size_t len, int flags, int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
                     void *data)
{
    /* ob1 counts the length that it asked for, however much arrives, so a get can be shortened or skipped without its
     * noticing. */
    if (is_from_ob1(btl, callback, context, data) && (len = bytes_that_fit(data, local, len)) == 0) {
        callback(btl, endpoint, local, local_handle, context, data, OPAL_SUCCESS);
        return OPAL_SUCCESS;
    }
    return inner_of(btl)->get(btl, endpoint, local, remote, local_handle, remote_handle, len, flags, order, callback,
                              context, data);
}

static void end_diversion(struct fragment *fragment)
{
    free(fragment->diverted.bytes);
    fragment->on_put = fragment->diverted.on_put;
}

/* Runs when a diverted put has arrived: copies the part that fits into the program's buffer, and then calls ob1's
 * callback. */
static void on_diverted_put(opal_object_t *object, int64_t len)
{
    struct fragment *fragment = end_of(object);
    if (len > 0 && fragment->diverted.kept > 0)
        memcpy(fragment->local_address, fragment->diverted.bytes, fragment->diverted.kept);
    end_diversion(fragment);
    fragment->on_put(object, len);
}

/* Diverts ob1's request for a put that would overrun the receive buffer to a temporary buffer. The put cannot be
 * shortened, since the sender counts the bytes that it has put. */
static int outer_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                      mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    mca_btl_base_module_send_fn_t send = inner_of(btl)->send;
    if (tag != TAG_OF_PUT_REQUEST)
        return send(btl, endpoint, descriptor, tag);
    struct put_request *request = descriptor->des_segments->seg_addr.pval;
    size_t kept = bytes_that_fit(request->fragment.pval, (void *)request->address, request->len);
    if (kept == request->len)
        return send(btl, endpoint, descriptor, tag);
    struct fragment *fragment = end_of(request->fragment.pval);
    if ((fragment->diverted.bytes = malloc(request->len)) == NULL)
        return OPAL_ERR_OUT_OF_RESOURCE;
    fragment->diverted.on_put = fragment->on_put, fragment->diverted.kept = kept;
    fragment->on_put = on_diverted_put, request->address = (uint64_t)fragment->diverted.bytes;
    /* ob1 takes the offsets of further puts from the convertor, which would stop at the buffer's end, so the convertor
     * is given the message's full length. */
    fragment->receive->req_base.req_convertor.local_size = fragment->receive->req_bytes_packed;
    int status = send(btl, endpoint, descriptor, tag);
    if (status < 0)
        end_diversion(fragment);
    return status;
}

void rsamsh_guard_receives(void)
{
    mca_btl_base_selected_module_t *selected;
    if (&mca_pml_base_recv_request_t_class == NULL || !FITS(mca_pml_base_recv_request_t))
        return;
    OPAL_LIST_FOREACH(selected, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
        mca_btl_base_module_t *btl = selected->btl_module;
        struct inner *inner = inner_of(btl), *more;
        if (inner == NULL) {
            if ((more = realloc(inners, (inner_count + 1) * sizeof *inners)) == NULL)
                return;
            inners = more, inner = &inners[inner_count++], inner->btl = btl;
        }
        if (btl->btl_get != NULL && btl->btl_get != outer_get)
            inner->get = btl->btl_get, btl->btl_get = outer_get;
        /* A BTL that registers memory could not put into the unregistered temporary buffer. Every such BTL has a get,
         * which ob1 prefers to a put. */
        if (btl->btl_flags & MCA_BTL_FLAGS_PUT && btl->btl_register_mem == NULL && btl->btl_send != NULL &&
            btl->btl_send != outer_send)
            inner->send = btl->btl_send, btl->btl_send = outer_send;
    }
}
