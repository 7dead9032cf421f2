#include "root/launcher/ruleset.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>

#define NETLINK_BUFFER_BYTES 8192

/* The library fails only for want of memory. */
static void *made(void *object) {
    if (!object)
        abort();
    return object;
}

static char *room(struct ruleset *set) {
    return memset(buffer_reserve(&set->batch, NETLINK_BUFFER_BYTES), 0, NETLINK_BUFFER_BYTES);
}

static struct nlmsghdr *begin_message(struct ruleset *set, uint16_t type, uint16_t flags) {
    return nftnl_nlmsg_build_hdr(room(set), type, NFPROTO_INET, flags, ++set->sequence);
}

static void put_table(struct ruleset *set, uint16_t type, uint16_t flags) {
    struct nftnl_table *table = made(nftnl_table_alloc());
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, set->table);
    struct nlmsghdr *message = begin_message(set, type, flags);
    nftnl_table_nlmsg_build_payload(message, table);
    set->batch.size += message->nlmsg_len;
    nftnl_table_free(table);
}

/* Only a table that exists can be deleted. It has no owner, or it would go with this process. */
void ruleset_begin(struct ruleset *set, const char *table) {
    *set = (struct ruleset){table};
    size_t size = nftnl_batch_begin(room(set), 0)->nlmsg_len;
    set->batch.size += size;
    put_table(set, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    put_table(set, NFT_MSG_DELTABLE, 0);
    put_table(set, NFT_MSG_NEWTABLE, NLM_F_CREATE);
}

void ruleset_add_chain(struct ruleset *set, const char *name, int hook, int priority,
                       unsigned policy) {
    struct nftnl_chain *chain = made(nftnl_chain_alloc());
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, set->table);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, set->chain = name);
    if (hook != NO_HOOK) {
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
        nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    }
    struct nlmsghdr *message = begin_message(set, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    nftnl_chain_nlmsg_build_payload(message, chain);
    set->batch.size += message->nlmsg_len;
    nftnl_chain_free(chain);
}

/* Every error is reported, and before the one acknowledgement that is asked for. */
int ruleset_commit(struct ruleset *set) {
    put_table(set, NFT_MSG_NEWTABLE, NLM_F_CREATE | NLM_F_ACK);
    size_t size = nftnl_batch_end(room(set), 0)->nlmsg_len;
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC);
    _Alignas(struct nlmsghdr) char reply[NETLINK_BUFFER_BYTES];
    ssize_t count =
        !socket || mnl_socket_sendto(socket, set->batch.data, set->batch.size + size) < 0
            ? -1
            : mnl_socket_recvfrom(socket, reply, sizeof reply);
    int result = count < 0 || mnl_cb_run(reply, count, 0, 0, NULL, NULL) < 0 ? -errno : 0;
    if (socket)
        mnl_socket_close(socket);
    buffer_free(&set->batch);
    return result;
}

static struct nftnl_expr *add(struct ruleset *set, const char *kind) {
    struct nftnl_expr *expression = made(nftnl_expr_alloc(kind));
    set->rule = set->rule ?: made(nftnl_rule_alloc());
    nftnl_rule_add_expr(set->rule, expression);
    return expression;
}

static void end_rule(struct ruleset *set) {
    nftnl_rule_set_str(set->rule, NFTNL_RULE_TABLE, set->table);
    nftnl_rule_set_str(set->rule, NFTNL_RULE_CHAIN, set->chain);
    struct nlmsghdr *message = begin_message(set, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    nftnl_rule_nlmsg_build_payload(message, set->rule);
    set->batch.size += message->nlmsg_len;
    nftnl_rule_free(set->rule);
    set->rule = NULL;
}

static void compare(struct ruleset *set, enum nft_cmp_ops how, const void *value, uint32_t size) {
    struct nftnl_expr *comparison = add(set, "cmp");
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, how);
    nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(struct ruleset *set, enum nft_meta_keys key, enum nft_cmp_ops how,
                       const void *value, uint32_t size) {
    struct nftnl_expr *meta = add(set, "meta");
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(set, how, value, size);
}

static void load(struct ruleset *set, enum nft_payload_bases base, uint32_t offset, uint32_t size) {
    struct nftnl_expr *payload = add(set, "payload");
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, base);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

void match_uid(struct ruleset *set, uint32_t uid) {
    match_meta(set, NFT_META_SKUID, NFT_CMP_EQ, &uid, sizeof uid);
}

static void match_family(struct ruleset *set, uint8_t family) {
    match_meta(set, NFT_META_NFPROTO, NFT_CMP_EQ, &family, sizeof family);
}

void match_ipv4(struct ruleset *set) {
    match_family(set, NFPROTO_IPV4);
}

static void match_range(struct ruleset *set, const struct range *range, size_t in_ipv4,
                        size_t in_ipv6) {
    bool is_ipv4 = address_is_ipv4(&range->start);
    size_t skipped = is_ipv4 ? IPV4_OFFSET : 0, size = sizeof range->start - skipped;
    struct address mask = {0}, zero = {0};
    for (unsigned bit = 0; bit < range->bits; bit++)
        mask.bytes[bit / 8] |= 0x80 >> bit % 8;

    match_family(set, is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6);
    load(set, NFT_PAYLOAD_NETWORK_HEADER, is_ipv4 ? in_ipv4 : in_ipv6, size);
    struct nftnl_expr *masking = add(set, "bitwise");
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_LEN, size);
    nftnl_expr_set(masking, NFTNL_EXPR_BITWISE_MASK, mask.bytes + skipped, size);
    nftnl_expr_set(masking, NFTNL_EXPR_BITWISE_XOR, &zero, size);
    compare(set, NFT_CMP_EQ, range->start.bytes + skipped, size);
}

void match_source(struct ruleset *set, const struct range *range) {
    match_range(set, range, offsetof(struct iphdr, saddr), offsetof(struct ip6_hdr, ip6_src));
}

void match_destination(struct ruleset *set, const struct range *range) {
    match_range(set, range, offsetof(struct iphdr, daddr), offsetof(struct ip6_hdr, ip6_dst));
}

void match_local_destination(struct ruleset *set) {
    struct nftnl_expr *lookup = add(set, "fib");
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR);
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE);
    nftnl_expr_set_u32(lookup, NFTNL_EXPR_FIB_DREG, NFT_REG_1);
    compare(set, NFT_CMP_EQ, &(uint32_t){RTN_LOCAL}, sizeof(uint32_t));
}

void match_protocol(struct ruleset *set, uint8_t protocol) {
    match_meta(set, NFT_META_L4PROTO, NFT_CMP_EQ, &protocol, sizeof protocol);
}

/* TCP has its ports where UDP does. */
void match_port(struct ruleset *set, uint8_t protocol, uint16_t port) {
    match_protocol(set, protocol);
    load(set, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest), sizeof port);
    compare(set, NFT_CMP_EQ, &(uint16_t){htons(port)}, sizeof port);
}

static struct nftnl_expr *add_verdict(struct ruleset *set, int verdict) {
    struct nftnl_expr *immediate = add(set, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_VERDICT, verdict);
    return immediate;
}

void then_accept(struct ruleset *set) {
    add_verdict(set, NF_ACCEPT);
    end_rule(set);
}

void then_go_to(struct ruleset *set, const char *chain) {
    nftnl_expr_set_str(add_verdict(set, NFT_GOTO), NFTNL_EXPR_IMM_CHAIN, chain);
    end_rule(set);
}

void then_reject(struct ruleset *set) {
    struct nftnl_expr *rejection = add(set, "reject");
    nftnl_expr_set_u32(rejection, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
    nftnl_expr_set_u8(rejection, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_PORT_UNREACH);
    end_rule(set);
}

void then_divert(struct ruleset *set, uint16_t port) {
    struct nftnl_expr *immediate = add(set, "immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(immediate, NFTNL_EXPR_IMM_DATA, htons(port));
    struct nftnl_expr *diversion = add(set, "tproxy");
    nftnl_expr_set_u32(diversion, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
    nftnl_expr_set_u32(diversion, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    then_accept(set);
}
