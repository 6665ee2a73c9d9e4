- name: External
  name_lower: external
  vip: true
  mtu: 1500
  ipv6: false
  ip_subnet: 10.9.0.0/16
  allocation_pools:
    - start: 10.9.0.10
      end: 10.9.99.0
  gateway_ip: 10.9.0.1
- name: InternalApi
  name_lower: internal_api
  vip: true
  mtu: 1500
  ipv6: true
  vlan: 20
  ipv6_subnet: 2001:db8:20::/64
  ipv6_allocation_pools:
    - start: 2001:db8:20::10
      end: 2001:db8:20::ffff
  gateway_ipv6: 2001:db8:20::1
  subnets:
    api_leaf:
      vlan: 21
      ipv6_subnet: 2001:db8:21::/64
      ipv6_allocation_pools:
        - start: 2001:db8:21::10
          end: 2001:db8:21::ffff
      routes_ipv6:
        - destination: 2001:db8:20::/64
          nexthop: 2001:db8:21::1
- name: Tenant
  name_lower: tenant
  vip: false
  mtu: 9000
  ipv6: false
  vlan: 50
  ip_subnet: 10.5.0.0/16
  allocation_pools:
    - start: 10.5.0.10
      end: 10.5.99.0
