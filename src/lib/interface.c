#include "lib/interface.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <string.h>

#include "lib/cleanup.h"

#define CREATE (NLM_F_CREATE | NLM_F_REPLACE)

struct request {
    struct nlmsghdr header;
    char space[512];
};

static void *reserve(struct request *request, size_t size) {
    void *room = (char *)request + request->header.nlmsg_len;
    request->header.nlmsg_len += NLMSG_ALIGN(size);
    return room;
}

/* Returns the room for the request's fixed part. */
static void *begin(struct request *request, uint16_t type, uint16_t flags, size_t size) {
    request->header = (struct nlmsghdr){NLMSG_HDRLEN, type, NLM_F_REQUEST | NLM_F_ACK | flags};
    return reserve(request, size);
}

static struct rtattr *put(struct request *request, uint16_t type, const void *data, size_t size) {
    struct rtattr *attribute = reserve(request, RTA_LENGTH(size));
    *attribute = (struct rtattr){RTA_LENGTH(size), type};
    memcpy(RTA_DATA(attribute), data, size);
    return attribute;
}

static void put_number(struct request *request, uint16_t type, uint32_t number) {
    put(request, type, &number, sizeof number);
}

static void put_string(struct request *request, uint16_t type, const char *string) {
    put(request, type, string, strlen(string) + 1);
}

/* It holds all that was put after it. */
static void end_nest(const struct request *request, struct rtattr *nest) {
    nest->rta_len = (const char *)request + request->header.nlmsg_len - (char *)nest;
}

static int send_request(const struct request *request) {
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply = {0};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, request, request->header.nlmsg_len, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) < 0)
        return -errno;
    errno = reply.header.nlmsg_type == NLMSG_ERROR ? -reply.outcome.error : EPROTO;
    return -errno;
}

int interface_raise(const char *name, const char *mac) {
    struct request request = {0};
    struct ifinfomsg *link = begin(&request, RTM_NEWLINK, 0, sizeof *link);
    link->ifi_flags = link->ifi_change = IFF_UP;
    put_string(&request, IFLA_IFNAME, name);
    if (mac)
        put(&request, IFLA_ADDRESS, mac, ETH_ALEN);
    return send_request(&request);
}

int interface_set_address(const char *name, const char *address, unsigned bits, bool is_present) {
    struct request request = {0};
    struct ifaddrmsg *entry = begin(&request, is_present ? RTM_NEWADDR : RTM_DELADDR,
                                    is_present ? CREATE : 0, sizeof *entry);
    *entry = (struct ifaddrmsg){AF_INET, bits, .ifa_index = if_nametoindex(name)};
    put_number(&request, IFA_LOCAL, inet_addr(address));
    return send_request(&request);
}

int interface_add_neighbour(const char *name, const char *address, const char *mac) {
    struct request request = {0};
    struct ndmsg *entry = begin(&request, RTM_NEWNEIGH, CREATE, sizeof *entry);
    *entry = (struct ndmsg){AF_INET, .ndm_ifindex = (int)if_nametoindex(name),
                            .ndm_state = NUD_PERMANENT};
    put_number(&request, NDA_DST, inet_addr(address));
    put(&request, NDA_LLADDR, mac, ETH_ALEN);
    return send_request(&request);
}

int interface_add_default_route(const char *name, const char *router) {
    struct request request = {0};
    struct rtmsg *route = begin(&request, RTM_NEWROUTE, CREATE, sizeof *route);
    *route = (struct rtmsg){AF_INET, .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = router ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST,
                            .rtm_type = router ? RTN_UNICAST : RTN_LOCAL};
    put_number(&request, RTA_OIF, if_nametoindex(name));
    if (router)
        put_number(&request, RTA_GATEWAY, inet_addr(router));
    return send_request(&request);
}

int interface_make_pair(const char *name, const char *peer) {
    struct request request = {0};
    begin(&request, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(struct ifinfomsg));
    put_string(&request, IFLA_IFNAME, name);
    struct rtattr *kind = put(&request, IFLA_LINKINFO, "", 0);
    put_string(&request, IFLA_INFO_KIND, "veth");
    struct rtattr *data = put(&request, IFLA_INFO_DATA, "", 0);
    struct rtattr *other =
        put(&request, VETH_INFO_PEER, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    put_string(&request, IFLA_IFNAME, peer);
    end_nest(&request, other);
    end_nest(&request, data);
    end_nest(&request, kind);
    return send_request(&request);
}

int interface_move(const char *name, int namespace_fd) {
    struct request request = {0};
    begin(&request, RTM_NEWLINK, 0, sizeof(struct ifinfomsg));
    put_string(&request, IFLA_IFNAME, name);
    put_number(&request, IFLA_NET_NS_FD, namespace_fd);
    return send_request(&request);
}
