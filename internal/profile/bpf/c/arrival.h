// When a socket's input arrived, which is before the broker can know of it.
#pragma once

#include "base.h"

// The loader takes these from BTF, and leaves them zero without it, so that the markers work all the same.
struct socket_path {
	u32 task_files, files_table, table_files, file_socket, socket_sock, sock_protocol, tcp_stamp;
};

SETTING struct socket_path socket_path;

#define PROTOCOL_TCP 6

INLINE u64 word_at(u64 address) {
	u64 word = 0;
	read_kernel(&word, sizeof word, address);
	return word;
}

// arrival_ns returns when TCP last handled a packet of the socket, or 0. What can be read now had arrived by then,
// so a wait that is counted from there is never too long.
INLINE u64 arrival_ns(u64 descriptor) {
	if (!socket_path.tcp_stamp)
		return 0;
	u64 table = word_at(word_at(current_task_address() + socket_path.task_files) + socket_path.files_table);
	u64 file = word_at(word_at(table + socket_path.table_files) + descriptor * sizeof(u64));
	u64 sock = word_at(word_at(file + socket_path.file_socket) + socket_path.socket_sock);
	if ((u16)word_at(sock + socket_path.sock_protocol) != PROTOCOL_TCP)
		return 0;
	return word_at(sock + socket_path.tcp_stamp) * 1000;
}
