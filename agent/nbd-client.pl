# Gives /dev/nbd0 its connection, and another whenever that one dies. Only the kernel's netlink interface holds requests
# back meanwhile, and neither busybox's nbd-client nor Debian's reconnects through that. There are no modules to load here.
my ($host, $port, $name) = @ENV{qw(NBD_HOST NBD_PORT NBD_NAME)};
# At shutdown, systemd spares a process whose name starts with this sign.
$0 = '@bootsmith-nbd';
$SIG{PIPE} = $SIG{TERM} = $SIG{HUP} = 'IGNORE';

my ($AF_INET, $AF_NETLINK, $SOCK_STREAM, $SOCK_RAW, $NETLINK_GENERIC) = (2, 16, 1, 3, 16);
my ($SOL_SOCKET, $SO_KEEPALIVE, $IPPROTO_TCP, $TCP_NODELAY, $TCP_KEEPIDLE, $TCP_KEEPINTVL, $TCP_INFO) = (1, 9, 6, 1, 4, 5, 11);
my ($CONNECT, $RECONFIGURE, $ESTABLISHED) = (1, 3, 1);
# A request that was on a connection when it died is sent again after the first. The second is a year.
my ($REQUEST_SECONDS, $OUTAGE_SECONDS) = (15, 31536000);

sub attribute { my ($type, $data) = @_; pack 'S S a* x!4', 4 + length $data, $type, $data }
sub nested { attribute($_[0] | 0x8000, $_[1]) }

socket(my $kernel, $AF_NETLINK, $SOCK_RAW, $NETLINK_GENERIC) or die "no netlink socket: $!\n";

# Returns the attributes of the kernel's answer.
sub ask_kernel {
  my ($family, $command, $attributes) = @_;
  my $body = pack('C C x2', $command, 1) . $attributes;
  # A request, with an acknowledgement.
  send($kernel, pack('L S S L L', 16 + length $body, $family, 5, 0, 0) . $body, 0) or die "netlink: $!\n";
  my %answer;
  while (defined recv($kernel, my $message, 65536, 0)) {
    my ($type, $error) = unpack 'x4 S x10 l', $message;
    return %answer if $type == 2 && $error == 0;
    if ($type == 2) { $! = -$error; die "the kernel refused: $!\n" }
    for (my $at = 20; $at < length $message;) {
      my ($length, $key) = unpack "x$at S S", $message;
      $answer{$key} = substr $message, $at + 4, $length - 4;
      $at += ($length + 3) & ~3;
    }
  }
  die "netlink: $!\n";
}

sub take {
  my ($socket, $length, $bytes) = (@_, '');
  sysread($socket, $bytes, $length - length $bytes, length $bytes) or die "the server has no such root\n" while length $bytes < $length;
  $bytes;
}

# Returns a socket that is past its handshake, with the root's size and flags.
sub connect_to_root {
  local $SIG{ALRM} = sub { die "the server doesn't answer\n" };
  alarm 10;
  socket(my $socket, $AF_INET, $SOCK_STREAM, 0) or die "no socket: $!\n";
  connect($socket, pack 'S n C4 x8', $AF_INET, $port, split /\./, $host) or die "$!\n";
  setsockopt($socket, $SOL_SOCKET, $SO_KEEPALIVE, 1);
  setsockopt($socket, $IPPROTO_TCP, $_->[0], $_->[1]) for [$TCP_NODELAY, 1], [$TCP_KEEPIDLE, 30], [$TCP_KEEPINTVL, 5];
  take($socket, 18) =~ /^NBDMAGICIHAVEOPT/ or die "that port isn't NBD's\n";
  syswrite $socket, pack 'N a8 N N/a*', 3, 'IHAVEOPT', 1, $name;
  ($socket, unpack 'Q> n', take($socket, 10));
}

my %family = ask_kernel(16, 3, attribute(2, "nbd\0"));
my ($command, $said) = ($CONNECT, '');
for (;; sleep 1) {
  my ($socket, $size, $flags) = eval { connect_to_root() };
  alarm 0;
  my %numbers = (2 => $size, 3 => 4096, 5 => $flags);
  %numbers = () if $command == $RECONFIGURE;
  @numbers{4, 8} = ($REQUEST_SECONDS, $OUTAGE_SECONDS);
  my $settings = attribute(1, pack 'L', 0) . join '', map { attribute($_, pack 'Q', $numbers{$_} + 0) } keys %numbers;
  my $sockets = $socket && nested(7, nested(1, attribute(1, pack 'L', fileno $socket)));
  if (!$socket || !eval { ask_kernel(unpack('S', $family{1}), $command, $settings . $sockets); 1 }) {
    print STDERR "bootsmith: no root from $host:$port: $@" if $@ ne $said;
    $said = $@;
    next;
  }
  ($command, $said) = ($RECONFIGURE, '');
  sleep 1 while unpack('C', getsockopt($socket, $IPPROTO_TCP, $TCP_INFO)) == $ESTABLISHED;
}
