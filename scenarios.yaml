
within: org.yaml  
vars:  
  tenant: t1  
steps:  
  - {call: order, args: {tenant: t1}, expect: allow}  
  - {call: order, args: {tenant: t2}, expect: deny}  